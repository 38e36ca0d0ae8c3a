package doctor

import (
	"context"
	"path/filepath"
	"time"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/cache"
)

const (
	mostFailures = 10
	recent       = 7 * 24 * time.Hour
)

// State describes kubetoken's own files.
type State struct {
	Failures []Failure   `json:"failures"`
	Cache    CacheState  `json:"cache"`
	Broker   BrokerState `json:"broker"`
}

// Failure is a call that failed recently, or a series of calls that failed in the same way.
type Failure struct {
	// Time is when the last call failed.
	Time    time.Time `json:"time"`
	Count   int       `json:"count"`
	Command string    `json:"command"`
	Code    int       `json:"code"`
	Meaning string    `json:"meaning"`
	Message string    `json:"message"`
	Hint    string    `json:"hint,omitempty"`
}

// CacheState counts the credentials that have not expired.
type CacheState struct {
	Dir     string `json:"dir"`
	Entries int    `json:"entries"`
	Error   string `json:"error,omitempty"`
}

// BrokerState lists the running brokers.
type BrokerState struct {
	// CA is the path of the CA file, if it exists.
	CA      string          `json:"ca,omitempty"`
	Running []RunningBroker `json:"running"`
	Error   string          `json:"error,omitempty"`
}

// RunningBroker is one broker, with the label of each cluster that it serves.
type RunningBroker struct {
	Addr     string   `json:"addr"`
	PID      int      `json:"pid"`
	Clusters []string `json:"clusters"`
}

// readState never fails. A part that cannot be read has an Error instead.
func readState(ctx context.Context) State {
	state := State{Failures: []Failure{}, Broker: BrokerState{Running: []RunningBroker{}}}
	home, err := host.Home()
	if err != nil {
		state.Cache.Error, state.Broker.Error = describe(err), describe(err)
		return state
	}
	state.Failures = recentFailures(failure.Recent(home))

	dir := filepath.Join(home, "cache")
	entries, err := cache.New(dir, nil).List()
	state.Cache = CacheState{dir, len(entries), describe(err)}

	status, err := broker.Inspect(ctx, home)
	state.Broker.CA, state.Broker.Error = status.CA, describe(err)
	for _, instance := range status.Brokers {
		running := RunningBroker{instance.Addr, instance.PID, []string{}}
		for _, label := range instance.Clusters {
			running.Clusters = append(running.Clusters, redact.String(label))
		}
		state.Broker.Running = append(state.Broker.Running, running)
	}
	return state
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return redact.String(err.Error())
}

// recentFailures merges repeats, because a provider reruns a failing plugin for every request.
func recentFailures(entries []failure.Entry) []Failure {
	failures := []Failure{}
	for _, entry := range entries {
		if time.Since(entry.Time) > recent {
			continue
		}
		latest := Failure{
			Time: entry.Time, Count: 1, Command: redact.String(entry.Command), Code: entry.Code,
			Meaning: failure.Meaning(entry.Code),
			Message: redact.String(entry.Message), Hint: redact.String(entry.Hint),
		}
		if last := len(failures) - 1; last >= 0 && failures[last].Command == latest.Command &&
			failures[last].Message == latest.Message {
			latest.Count += failures[last].Count
			failures = failures[:last]
		}
		failures = append(failures, latest)
	}
	return failures[max(0, len(failures)-mostFailures):]
}
