package faultinjection

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// The results of a case, as the journal has them.
const (
	passed     = "ok"
	violated   = "violation"
	knownLimit = "known-limit"
	// The run did not make the request at which the fault was to begin. Concurrent requests vary from run to run.
	notInjected = "not-injected"
)

// runner runs cases on several rigs at once, and counts the results.
type runner struct {
	cluster *testkit.Cluster
	// deadline, if set, is when the last case may start.
	deadline time.Time

	mu      sync.Mutex
	results map[string]string
	counts  map[string]int
	journal *os.File
}

func newRunner(t *testing.T) *runner {
	// What is missing must skip the whole test, and not each scenario.
	testkit.Tool(t, "terraform")
	testkit.Tool(t, "tofu")
	testkit.NewSandbox(t).OfferProvider("helm2", "kubectl")
	return &runner{
		cluster: testkit.StartCluster(t, testkit.ClusterOptions{}),
		results: map[string]string{}, counts: map[string]int{},
	}
}

// resume reads the results of earlier runs from a journal, and adds the new ones to it. Violations are run again.
func (x *runner) resume(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		testkit.Must(t, err)
	}
	for line := range strings.Lines(string(text)) {
		if result, name, _ := strings.Cut(strings.TrimSpace(line), " "); result != violated {
			x.results[name] = result
		}
	}
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	x.journal, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, x.journal.Close()) })
}

func (x *runner) note(t *testing.T, c faultCase, result string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.results[c.String()] = result
	x.counts[result]++
	if x.journal != nil {
		_, err := fmt.Fprintln(x.journal, result, c)
		testkit.Must(t, err)
	}
}

func (x *runner) hasRun(c faultCase) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.results[c.String()] != ""
}

// runsOf counts the scenario's cases that have a result.
func (x *runner) runsOf(s scenario) (count int) {
	for name := range x.results {
		if strings.HasPrefix(name, s.String()+"/") {
			count++
		}
	}
	return count
}

func (x *runner) isLate() bool { return !x.deadline.IsZero() && time.Now().After(x.deadline) }

// caseFunc runs one case on its scenario's rig.
type caseFunc func(*testing.T, *rig, faultCase)

// each builds a rig for each scenario, several at once, and runs the cases that choose picks from all of its cases.
func (x *runner) each(t *testing.T, all []scenario, choose func(*testing.T, []faultCase) []faultCase, run caseFunc) {
	var workers sync.WaitGroup
	free := make(chan struct{}, *jobs)
	for _, s := range all {
		if free <- struct{}{}; x.isLate() {
			break
		}
		workers.Go(func() {
			defer func() { <-free }()
			t.Run(s.String(), func(t *testing.T) {
				r := newRig(t, x.cluster, s)
				for _, c := range choose(t, casesOf(s, r.requests)) {
					if x.isLate() {
						return
					}
					t.Run(c.ownName(), func(t *testing.T) {
						r.t = t
						run(t, r, c)
					})
					r.t = t
				}
			})
		})
	}
	workers.Wait()
}

// eachNamed runs the cases with these names. A name that is no case's fails the test.
func (x *runner) eachNamed(t *testing.T, names []string, run caseFunc) {
	var scenarios []scenario
	namesOf := map[scenario][]string{}
	for _, name := range names {
		p, err := parsePattern(regexp.QuoteMeta(name))
		testkit.Must(t, err)
		found := scenariosMatching(p)
		if len(found) != 1 {
			t.Fatalf("%s names no scenario", name)
		}
		if namesOf[found[0]] == nil {
			scenarios = append(scenarios, found[0])
		}
		namesOf[found[0]] = append(namesOf[found[0]], name)
	}
	x.each(t, scenarios, func(t *testing.T, cases []faultCase) []faultCase {
		wanted := namesOf[cases[0].scenario]
		cases = slices.DeleteFunc(cases, func(c faultCase) bool { return !slices.Contains(wanted, c.String()) })
		if len(cases) != len(wanted) {
			t.Errorf("of the cases %v, only these exist: %v", wanted, cases)
		}
		return cases
	}, run)
}

// check injects the fault, checks the invariants and notes the result.
func (x *runner) check(t *testing.T, r *rig, c faultCase) {
	o := r.inject(c, *timeout)
	violations := r.violations(c, o)
	if !o.injected && len(violations) == 0 {
		// On a busy machine, kubetoken's short timeout can end the run before the fault begins.
		o = r.inject(c, *timeout*4)
		violations = r.violations(c, o)
	}
	switch {
	case r.isKnownLimit(o):
		t.Logf("a known limit of helm provider 3\n%s", o)
		x.note(t, c, knownLimit)
		return
	case len(violations) > 0:
		t.Errorf("%s\n%s\nrerun: make faults CASES=%s", strings.Join(violations, "\n"), o, c)
		x.note(t, c, violated)
		return
	case o.injected:
		x.note(t, c, passed)
	default:
		x.note(t, c, notInjected)
	}
	if *explain {
		t.Log(o)
	}
}

func (o outcome) String() string {
	// Retries make long rows of requests, of which the ends say enough.
	requests := fmt.Sprint(o.exchanges)
	if n := len(o.exchanges); n > 60 {
		requests = fmt.Sprint(o.exchanges[:45], " ... ", o.exchanges[n-15:])
	}
	return fmt.Sprintf("requests: %s\nobjects: %v, then %v\nexit %d: %.1500s", requests,
		o.before.objects, o.after.objects, o.result.Code, oneLine(o.result.Stderr))
}

// report prints the counts. A test in which no fault was injected has shown nothing.
func (x *runner) report(t *testing.T) {
	runs := x.counts[passed] + x.counts[violated] + x.counts[knownLimit]
	fmt.Printf("%d runs with a fault: %d violations, %d known limits. %d more ended before their fault began.\n",
		runs, x.counts[violated], x.counts[knownLimit], x.counts[notInjected])
	if x.journal != nil {
		fmt.Printf("%s has the results of %d cases\n", x.journal.Name(), len(x.results))
	} else if x.counts[notInjected] > runs {
		t.Error("too few faults were injected")
	}
}
