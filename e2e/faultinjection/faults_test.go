package faultinjection

import (
	"cmp"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

var (
	duration = flag.Duration("faults.time", 0, "how long TestAllFaults starts new cases")
	selected = flag.String(
		"faults.cases",
		"",
		"the cases for TestAllFaults: a regular expression for each part of the name",
	)
	journal = flag.String("faults.journal", "", "a file of results, from which TestAllFaults resumes")
	seed    = flag.Int("faults.seed", 1, "decides the order of the cases, and so the sample")
	jobs    = flag.Int("faults.jobs", 4, "how many scenarios run at once; a run spends much of its time waiting")
	timeout = flag.Duration("faults.timeout", 2*time.Second, "kubetoken's timeout in a run with a fault")
	explain = flag.Bool("faults.explain", false, "log the requests and the errors of the cases that pass too")
)

// casesPerRig is enough to make the cost of building a rig small, and few enough to reach every scenario soon.
const casesPerRig = 12

// TestAllFaults is `make faults`. In each round it runs a few more cases of every scenario.
func TestAllFaults(t *testing.T) {
	if *duration == 0 {
		t.Skip("`make faults` runs this")
	}
	wanted, err := parsePattern(*selected)
	testkit.Must(t, err)
	x := newRunner(t)
	defer x.report(t)
	x.deadline = time.Now().Add(*duration)
	if *journal != "" {
		x.resume(t, *journal)
	}

	scenarios := scenariosMatching(wanted)
	shuffleScenarios(*seed, scenarios)
	for len(scenarios) > 0 && !x.isLate() {
		// After a stop, the round goes on with the scenarios that it had not reached.
		rounds := map[scenario]int{}
		for _, s := range scenarios {
			rounds[s] = x.runsOf(s) / casesPerRig
		}
		slices.SortStableFunc(scenarios, func(a, b scenario) int { return cmp.Compare(rounds[a], rounds[b]) })

		var unfinished sync.Map
		x.each(t, scenarios, func(_ *testing.T, cases []faultCase) []faultCase {
			s := cases[0].scenario
			cases = slices.DeleteFunc(
				cases,
				func(c faultCase) bool { return !wanted.matches(c.String()) || x.hasRun(c) },
			)
			shuffleCases(*seed, cases)
			unfinished.Store(s, len(cases) > casesPerRig)
			return cases[:min(len(cases), casesPerRig)]
		}, x.check)
		scenarios = slices.DeleteFunc(scenarios, func(s scenario) bool {
			more, _ := unfinished.Load(s)
			return more != true
		})
	}
	if len(x.results) == 0 {
		t.Error("no case was run; check the pattern and the time")
	}
}
