package faultinjection

import (
	"crypto/rand"
	"crypto/tls"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	moduleDir = "module"
	statePath = moduleDir + "/terraform.tfstate"
)

// rig runs the cases of one scenario, one after another. It has its own HOME, cloud and gateway, and its own namespace
// in an API server that all rigs share.
type rig struct {
	scenario
	// t is the current case's test, or the scenario's between cases.
	t         testing.TB
	sandbox   *testkit.Sandbox
	cluster   *testkit.Cluster
	namespace string

	cloud     *aws.Cloud
	loginFile string
	gateway   *gateway
	tunnel    tunnel
	// endpoint is the cluster's address, as the cloud gives it.
	endpoint    string
	staticToken string
	// No request may reach these: another account's cluster with the same name, and a proxy that the shell names.
	wrongCluster, wrongProxy *testkit.Server

	// initial is where every case starts.
	initial snapshot
	// requests are those of a run with no fault.
	requests []string
	// recoveries has the result of `apply` for each snapshot that it has been run from, by fingerprint.
	recoveries map[string]recovery
}

// newRig applies the configuration, saves the plan if the operation has one, and runs the operation with no fault.
func newRig(t testing.TB, cluster *testkit.Cluster, s scenario) *rig {
	r := &rig{
		scenario: s, t: t, sandbox: testkit.NewSandbox(t), cluster: cluster, cloud: aws.New(t),
		namespace: "case-" + strings.ToLower(rand.Text()[:8]), staticToken: rand.Text(),
		recoveries: map[string]recovery{},
	}
	r.admin(http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"`+r.namespace+`"}}`)
	t.Cleanup(func() {
		r.deleteObjects()
		r.remove(".kube")
	})
	r.startServers()
	r.prepareHome()
	r.liftFaults()

	if !s.operation.fromEmpty {
		r.sandbox.Write(moduleDir+"/main.tf", r.configuration(false))
		r.terraform(apply).OK()
	}
	if s.operation.adopts {
		// With revision 1 pruned, the API server would accept an install over the release.
		r.sandbox.Write(moduleDir+"/main.tf", strings.Replace(r.configuration(false), "value: old", "value: older", 1))
		r.terraform(apply).OK()
		r.admin(http.MethodDelete, r.collection("secrets")+"/sh.helm.release.v1.app.v1", "")
		r.sandbox.Write(statePath, "")
	}
	r.sandbox.Write(moduleDir+"/main.tf", r.configuration(true))
	if s.operation.savedPlan != nil {
		r.terraform(slices.Concat([]string{"plan", "-out=" + applySaved[1]}, s.operation.savedPlan)).OK()
	}
	r.initial = r.takeSnapshot()

	r.clearCaches()
	r.gateway.start(nil)
	if result := r.terraform(s.operation.command); !s.operation.renames {
		result.OK()
	}
	for _, e := range r.gateway.stop() {
		// The ConfigMap is in the core group, so a fault in the discovery of one other group stands for them all.
		if !strings.HasPrefix(e.kind, "GET-apis-") || e.kind == "GET-apis-apps-v1" {
			r.requests = append(r.requests, e.name)
		}
	}
	return r
}

func (r *rig) startServers() {
	r.gateway = newGateway(r.t, r.cluster, r.namespace, func(token string) bool {
		if token == r.staticToken {
			return true
		}
		_, err := r.cloud.Identify(clusterName, credential.Credential{Token: token})
		return err == nil
	})
	r.endpoint = r.gateway.url
	if r.route.open != nil {
		r.route.open(r)
	}

	ca := testkit.NewCA()
	r.wrongCluster = testkit.NewServerTLS(r.t, http.NotFoundHandler(),
		&tls.Config{Certificates: []tls.Certificate{ca.Server().TLS()}})
	r.cloud.SetClusterAt(aws.ARNAt(accountWithSameName, aws.Region, clusterName), aws.Active(r.wrongCluster.URL, ca))
	r.wrongProxy = testkit.NewPlainServer(r.t, http.NotFoundHandler())
}

func (r *rig) prepareHome() {
	s := r.sandbox
	s.OfferProvider(r.client.toolLists...)
	r.cloud.Connect(s)
	s.Write(".aws/config", "[default]\nsso_session = corp\nsso_role_name = Admin\nsso_account_id = "+aws.Account+
		"\n[sso-session corp]\nsso_start_url = https://example.awsapps.com/start\nsso_region = "+aws.Region+"\n")
	s.Write(moduleDir+"/chart/Chart.yaml", "{apiVersion: v2, name: "+chartName+", version: 0.1.0}")
	s.Write(moduleDir+"/chart/templates/configmap.yaml",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata:\n  value: {{ .Values.value }}\n")
	s.Env["TF_VAR_account"] = aws.Account
	// A run with no fault must not fail because the machine is busy.
	s.Env["KUBETOKEN_TIMEOUT"] = "2m"
	// A run starts a dozen short-lived programs. These settings save processor time in each.
	s.Env["GOGC"], s.Env["GOMAXPROCS"], s.Env["TF_DISABLE_PLUGIN_TLS"] = "400", "1", "1"
	if r.frontEnd == broker {
		s.Env["KUBETOKEN_BROKER_ADDR"] = "127.0.0.1:" + testkit.FreePort(r.t)
		s.Kubetoken("broker", "init").OK()
		r.t.Cleanup(func() { s.Kubetoken("broker", "stop", "--now") })
	}
}

// liftFaults undoes whatever a fault's begin has done.
func (r *rig) liftFaults() {
	if r.tunnel.bastion != nil {
		r.tunnel.bastion.SetDown(false)
	}
	r.cloud.EKS.Intercept(nil)
	r.cloud.Publish(clusterName, r.endpoint, r.gateway.ca)
	r.loginFile = r.cloud.SSOLogin(r.sandbox, "alice", "corp", time.Hour, true)
}

// expireLogin ends the login and its sessions, so the cluster rejects the token and kubetoken cannot get another.
func (r *rig) expireLogin() {
	r.cloud.EndLogins()
	r.cloud.Revoke()
}

// clearCaches makes a run independent of the runs before it, so that a case does the same when it runs alone.
func (r *rig) clearCaches() {
	if r.frontEnd == broker {
		r.sandbox.For(r.t).Kubetoken("broker", "stop", "--now").OK()
	}
	r.remove(".kube/cache")
	r.remove(".kube/kubetoken/cache")
}

// remove may need several tries, because a worker that is ending its tunnel can still write to the cache.
func (r *rig) remove(dir string) {
	testkit.Eventually(r.t, "the removal of "+dir, func() bool { return os.RemoveAll(r.sandbox.Path(dir)) == nil })
}

// outcome is what a run with a fault did.
type outcome struct {
	result        testkit.Result
	exchanges     []exchange
	before, after snapshot
	// strayRequests reached the wrong cluster or the wrong proxy.
	strayRequests []string
	// injected is false if the run ended before the request at which the fault was to begin.
	injected bool
}

// inject runs the operation from the initial snapshot with the case's fault, and then lifts the fault.
func (r *rig) inject(c faultCase, timeout time.Duration) outcome {
	r.clearCaches()
	o := outcome{before: r.restore(r.initial)}
	variables := []string{"KUBETOKEN_TIMEOUT", timeout.String()}
	in := &injection{first: c.request, span: c.span, answer: c.fault.answer, timeout: timeout}
	switch {
	case c.request == beforeTheRun:
		variables, in = append(variables, c.fault.begin(r)...), nil
	case c.fault.midRun:
		in.span, in.answer = once, func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
			c.fault.begin(r)
			apiServer.ServeHTTP(w, req)
		}
	}
	toCluster, toProxy := len(r.wrongCluster.Requests()), len(r.wrongProxy.Requests())

	r.gateway.start(in)
	o.result = r.terraform(r.operation.command, variables...)
	o.exchanges = r.gateway.stop()
	r.liftFaults()

	o.injected = in == nil || slices.ContainsFunc(o.exchanges, func(e exchange) bool { return e.faulted })
	o.strayRequests = slices.Concat(r.wrongCluster.Requests()[toCluster:], r.wrongProxy.Requests()[toProxy:])
	o.after = r.takeSnapshot()
	return o
}
