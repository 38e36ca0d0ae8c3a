package broker

import (
	"net"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func withRegistry(t *testing.T, test func(*testing.T, *registry)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRegistry(time.Minute, nil)
		defer r.close()
		test(t, r)
	})
}

// ticketFor registers a call that only its folder tells from others.
func ticketFor(t *testing.T, r *registry, n int) string {
	t.Helper()
	time.Sleep(time.Millisecond)
	response, err := r.register(registerRequest{Call: Call{Dir: []byte(strconv.Itoa(n)), View: r.view}})
	testkit.Must(t, err)
	return response.Ticket
}

func TestFullRegistryRemovesTheLeastRecentlyUsed(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *registry) {
		busy, connected, left := ticketFor(t, r, -1), ticketFor(t, r, -2), ticketFor(t, r, -3)
		r.enter(busy, nil)
		r.leave(r.enter(connected, &net.TCPConn{}))
		var latest string
		for n := range 2 * mostRegistrations {
			latest = ticketFor(t, r, n)
		}
		if len(r.entries) != mostRegistrations {
			t.Errorf("%d registrations", len(r.entries))
		}
		for name, ticket := range map[string]string{
			"busy": busy, "connected": connected, "latest": latest, "left": left,
		} {
			if kept := r.enter(ticket, nil) != nil; kept != (name != "left") {
				t.Errorf("%s: kept is %t", name, kept)
			}
		}
	})
}

func TestRegistrationWithAnOpenRequestIsNeverDropped(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *registry) {
		for n := range mostRegistrations {
			r.enter(ticketFor(t, r, n), nil)
		}
		time.Sleep(time.Hour)
		if r.sweep(0) || len(r.entries) != mostRegistrations {
			t.Errorf("%d are left", len(r.entries))
		}
		if _, err := r.register(
			registerRequest{Call: Call{View: thisView()}},
		); credential.KindOf(
			err,
		) != failure.BrokerDown {
			t.Errorf("one too many got %v", err)
		}
	})
}

func TestBrokerThatDecidedToExitGivesNoTicket(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *registry) {
		if !r.sweep(0) {
			t.Fatal("an empty registry is not idle")
		}
		if ticket := ticketFor(t, r, 0); ticket != "" {
			t.Errorf("got %q", ticket)
		}
	})
}

func TestDrainWaitsForEachSignOfAClient(t *testing.T) {
	conn := &net.TCPConn{}
	// Each starts a client, and returns its end.
	for name, client := range map[string]func(r *registry, ticket string) func(){
		"a ticket not used yet": func(*registry, string) func() {
			return func() { time.Sleep(firstUseWithin + time.Second) }
		},
		"a connection that closes": func(r *registry, ticket string) func() {
			r.leave(r.enter(ticket, conn))
			time.Sleep(time.Minute)
			return func() { r.disconnected(conn) }
		},
		"a connection whose ticket ends": func(r *registry, ticket string) func() {
			r.leave(r.enter(ticket, conn))
			return func() { time.Sleep(2 * time.Minute) }
		},
		"a request": func(r *registry, ticket string) func() {
			e := r.enter(ticket, conn)
			time.Sleep(time.Hour)
			return func() { r.leave(e) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRegistry(t, func(t *testing.T, r *registry) {
				end := client(r, ticketFor(t, r, 0))
				if r.drain() {
					t.Fatal("closed on a client")
				}
				if end(); !r.sweep(never) {
					t.Error("still open")
				}
			})
		})
	}
}

func TestOnlyTheSameIdentitySharesARegistration(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *registry) {
		found := Findings{Credential: &credential.Credential{}, Target: &kube.Target{}}
		for n, caller := range [][3]string{
			{"dev", "alice", r.view}, {"dev", "alice", r.view}, {"dev", "alice renewed", r.view},
			{"live", "bob", r.view}, {"dev", "alice", "a container"},
		} {
			_, err := r.register(registerRequest{Findings: found, Call: Call{
				Label: caller[0], Settings: []byte(caller[0]), Identity: []byte(caller[1]), View: caller[2],
				Dir: []byte(strconv.Itoa(n)),
			}})
			testkit.Must(t, err)
		}
		if rows, _ := r.summary(); len(r.entries) != 4 || !slices.Equal(rows, []string{"dev", "dev", "live"}) {
			t.Errorf("%d registrations, shown as %q", len(r.entries), rows)
		}
	})
}
