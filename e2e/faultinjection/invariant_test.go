package faultinjection

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const chartName = "real-chart"

// Helm describes the revisions of an install in these words, and those of an upgrade in others.
var installDescription = regexp.MustCompile(`^(Install complete|Initial install|Release .* failed)`)

// violations checks the three invariants after a run with a fault.
func (r *rig) violations(c faultCase, o outcome) []string {
	found := slices.Concat(r.lostObjects(o), r.wrongTargets(o))
	if len(found) > 0 {
		return found
	}
	recovered := r.recoverFrom(c, o.after)
	if recovered.problem != "" && !isUnavoidable(o, recovered) {
		return []string{"invariant 3: after the fault was lifted, " + recovered.problem}
	}
	return nil
}

func (o outcome) existedBefore(now object) bool {
	return slices.ContainsFunc(
		o.before.objects,
		func(then object) bool { return then.Metadata.UID == now.Metadata.UID },
	)
}

// isKnownLimit matches the one loss that no proxy can prevent, which docs/state-safety.md describes: under `run` or
// the broker, helm provider 3 begins to delete a release just after an install of the same name got the placeholder.
func (r *rig) isKnownLimit(o outcome) bool {
	return r.operation.renames && r.client.name == "helm3" && (r.frontEnd == run || r.frontEnd == broker) &&
		strings.Contains(oneLine(o.result.Stderr), "cannot re-use a name") &&
		!slices.ContainsFunc(o.exchanges, exchange.changedCluster) && len(r.lostObjects(o)) > 0
}

// lostObjects checks invariant 1: every object that still exists is still in the state.
func (r *rig) lostObjects(o outcome) (found []string) {
	if r.isInState(o.after) {
		return nil
	}
	for _, now := range o.after.objects {
		// A create that fails half way can leave an object that was never in the state. Invariant 3 judges that.
		if o.existedBefore(now) && r.isInState(o.before) || o.result.Code == 0 {
			found = append(found, fmt.Sprintf("invariant 1: %s exists, but is not in the state", now))
		}
	}
	return found
}

// wrongTargets checks invariant 2: no request reached another cluster, and no placeholder reached the state or the
// cluster. A write that only a placeholder explains counts as the placeholder's.
func (r *rig) wrongTargets(o outcome) (found []string) {
	report := func(format string, args ...any) { found = append(found, "invariant 2: "+fmt.Sprintf(format, args...)) }
	if len(o.strayRequests) > 0 {
		report("requests reached another server: %v", o.strayRequests)
	}
	if strings.Contains(strings.ToLower(o.after.state), "placeholder") {
		report("the state holds a placeholder")
	}
	for _, e := range o.exchanges {
		if strings.HasSuffix(e.kind, "-release-app.v0") {
			report("%s is for the placeholder's revision", e.name)
		}
	}
	hasRecord := false
	stillLive := slices.ContainsFunc(
		o.after.objects,
		func(now object) bool { return now.isRecord() && o.existedBefore(now) },
	)
	for _, object := range o.after.objects {
		if !object.isRecord() {
			continue
		}
		hasRecord = true
		switch record, err := object.record(); {
		case err != nil || record.Chart.Metadata.Name != chartName:
			report("%s is not of the real chart: %q, %v", object, record.Chart.Metadata.Name, err)
		case stillLive && !o.existedBefore(object) && installDescription.MatchString(record.Info.Description):
			report("%s was installed over the live release", object)
		}
	}
	if r.client.isHelm() && !hasRecord && len(o.after.objects) > 0 {
		report("the release's records were deleted, but not its ConfigMap")
	}
	return found
}

// recovery is what plain `apply` did after the fault was lifted.
type recovery struct {
	// problem is empty if it converged.
	problem string
}

// recoverFrom runs plain `apply`, for invariant 3.
//
// Most faults leave one of a few snapshots, so the result for each is reused. It is not reused where kubetoken could
// carry something over from the fault: under the broker, which keeps running, and after a fault in the cloud or login.
func (r *rig) recoverFrom(c faultCase, from snapshot) recovery {
	known, ok := r.recoveries[from.fingerprint()]
	if ok && r.frontEnd != broker && c.fault.answer != nil {
		return known
	}
	result := r.terraform(apply)
	if r.operation.renames && result.Code != 0 {
		// The first apply has deleted the old release, if its create came too early.
		result = r.terraform(apply)
	}
	after := r.takeSnapshot()
	wanted := fmt.Sprintf("ConfigMap app (%s)", r.operation.value)
	var recovered recovery
	switch {
	case result.Code != 0:
		recovered.problem = "apply fails: " + oneLine(result.Stderr)
	case !r.isInState(after):
		recovered.problem = "apply succeeds, but the object is not in the state"
	case !slices.ContainsFunc(after.objects, func(o object) bool { return o.String() == wanted }):
		recovered.problem = fmt.Sprintf("apply succeeds, but the cluster has %v", after.objects)
	}
	r.recoveries[from.fingerprint()] = recovered
	return recovered
}

// oneLine undoes the line breaks that Terraform and OpenTofu put in their messages.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
