package broker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
)

// Home returns the folder that holds the broker's files.
func Home() (string, error) {
	home, err := host.Home()
	if err != nil {
		return "", cannotStart("the broker has no folder: %w", err).WithHint("set KUBETOKEN_HOME, or %s", runHint)
	}
	return home, nil
}

// A running broker holds a lock on a file named after its address. The OS frees
// the lock when the broker dies, so a file that is left over misleads no one.
const runningSuffix = ".running"

func runningName(addr string) string { return url.QueryEscape(addr) + runningSuffix }

func announce(ctx context.Context, home, addr string) (withdraw func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, handover)
	defer cancel()
	return lock(ctx, home, runningName(addr))
}

func running(home string) []string {
	entries, _ := os.ReadDir(stateDir(home))
	var addrs []string
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), runningSuffix)
		name, _ = url.QueryUnescape(name)
		addr, err := request.ParseBrokerAddr(name)
		if !ok || err != nil {
			continue
		}
		file := flock.New(filepath.Join(stateDir(home), entry.Name()), flock.SetFlag(os.O_RDONLY))
		if free, err := file.TryRLock(); free {
			_ = file.Unlock()
		} else if err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Status is the state of a home's brokers, one for each address in use.
type Status struct {
	Running bool `json:"running"`
	// CA is the path of the CA file, if it exists.
	CA      string     `json:"ca,omitempty"`
	Brokers []Instance `json:"brokers"`
}

// Inspect asks each running broker for its state. It starts and changes nothing.
func Inspect(ctx context.Context, home string) (Status, error) {
	instances, err := callAll(ctx, home, statusPath)
	status := Status{Running: len(instances) > 0, Brokers: instances}
	if _, statErr := os.Stat(CAPath(home)); statErr == nil {
		status.CA = CAPath(home)
	}
	return status, err
}

// Stop ends home's brokers and returns once their ports are free. Unless now is set, one that has clients
// serves them to their end, and is returned as Stopping.
func Stop(ctx context.Context, home string, now bool) ([]Instance, error) {
	path := stopPath
	if now {
		path = stopNowPath
	}
	instances, err := callAll(ctx, home, path)
	for i, instance := range instances {
		patience := request.DefaultTimeout
		if instance.Stopping {
			patience = 3 * sweepEvery
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		unlock, lockErr := lock(waiting, home, runningName(instance.Addr))
		cancel()
		if lockErr == nil {
			unlock()
			instances[i].Stopping = false
		} else if !instance.Stopping {
			err = errors.Join(err, lockErr)
		}
	}
	return instances, err
}

func callAll(ctx context.Context, home, path string) ([]Instance, error) {
	instances, addrs := []Instance{}, running(home)
	if len(addrs) == 0 {
		return instances, nil
	}
	id, err := loadIdentity(home)
	if err != nil {
		return instances, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, addr := range addrs {
		instance, callErr := control[Instance](ctx, id, addr, path, nil)
		if callErr == nil {
			instances = append(instances, instance)
		} else if !nobodyListens(callErr) {
			err = errors.Join(err, fmt.Errorf("the broker at %s does not answer: %w", addr, callErr))
		}
	}
	return instances, err
}
