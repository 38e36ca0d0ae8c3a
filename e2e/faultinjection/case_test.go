package faultinjection

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// beforeTheRun is in the place of a request's name for a fault that is there from the start.
const beforeTheRun = "start"

// faultCase is a scenario with one fault, which begins at one request.
type faultCase struct {
	scenario
	fault   *fault
	span    *span
	request string
}

// String returns the case's name: PROGRAM/FRONT-END/ROUTE/CLIENT/OPERATION/FAULT/SPAN/REQUEST.
func (c faultCase) String() string { return c.scenario.String() + "/" + c.ownName() }

func (c faultCase) ownName() string { return c.fault.name + "/" + c.span.name + "/" + c.request }

// casesOf returns every case of a scenario that makes these requests.
func casesOf(s scenario, requests []string) (all []faultCase) {
	for _, f := range s.route.faults {
		if !f.appliesTo(s) {
			continue
		}
		if f.begin != nil && !f.notAtStart {
			all = append(all, faultCase{s, f, toTheEnd, beforeTheRun})
		}
		spans := f.spans
		switch {
		case f.midRun:
			spans = []*span{toTheEnd}
		case f.answer != nil && spans == nil:
			spans = allSpans
		}
		for _, span := range spans {
			for _, request := range requests {
				all = append(all, faultCase{s, f, span, request})
			}
		}
	}
	return all
}

// rank orders names by the seed. A name's rank does not depend on which other names exist.
func rank(seed int, name string) uint64 {
	sum := sha256.Sum256(fmt.Append(nil, seed, "/", name))
	return binary.BigEndian.Uint64(sum[:])
}

func shuffleScenarios(seed int, all []scenario) {
	slices.SortFunc(all, func(a, b scenario) int { return cmp.Compare(rank(seed, a.String()), rank(seed, b.String())) })
}

// shuffleCases moves the faults of the cloud and the login forward, because each has few cases.
func shuffleCases(seed int, all []faultCase) {
	weighted := func(c faultCase) uint64 {
		if c.fault.begin != nil {
			return rank(seed, c.String()) / 5
		}
		return rank(seed, c.String())
	}
	slices.SortFunc(all, func(a, b faultCase) int { return cmp.Compare(weighted(a), weighted(b)) })
}

// pattern has a regular expression for each part of a name. A part that is empty or missing matches anything.
type pattern []*regexp.Regexp

func parsePattern(text string) (p pattern, err error) {
	for part := range strings.SplitSeq(text, "/") {
		expression, err := regexp.Compile("^(?:" + cmp.Or(part, ".*") + ")$")
		if err != nil {
			return nil, err
		}
		p = append(p, expression)
	}
	return p, nil
}

// matches takes the name of a case or of a scenario.
func (p pattern) matches(name string) bool {
	for i, part := range strings.Split(name, "/") {
		if i < len(p) && !p[i].MatchString(part) {
			return false
		}
	}
	return true
}
