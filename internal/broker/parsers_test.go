package broker

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

func FuzzTicket(f *testing.F) {
	registry := newRegistry(time.Hour, nil)
	response, err := registry.register(registerRequest{Call: Call{View: thisView()}})
	ticket := response.Ticket
	testkit.Must(f, err)
	for _, seed := range []string{"", "A", "=", "\n", source.TicketPrefix} {
		for _, at := range []uint8{0, 20, 45, 60, uint8(len(ticket))} {
			f.Add(seed, at, uint8(0))
			f.Add(seed, at, uint8(1))
		}
	}
	f.Fuzz(func(t *testing.T, insert string, at, cut uint8) {
		start := min(int(at), len(ticket))
		edited := ticket[:start] + insert + ticket[min(start+int(cut), len(ticket)):]
		// Base64 skips line ends, which no header can hold.
		if accepted := registry.enter(edited, nil) != nil; accepted != (edited == ticket) &&
			!strings.ContainsAny(edited, "\r\n") {
			t.Errorf("%q: accepted is %t", edited, accepted)
		}
	})
}

func FuzzAddr(f *testing.F) {
	for _, seed := range []string{
		request.DefaultBrokerAddr, "LocalHost:1", "[0::1]:01", "[::1%lo]:1", "[::ffff:127.0.0.1]:1",
		"0.0.0.0:1", ":1", "127.0.0.1:0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr, err := request.ParseBrokerAddr(text)
		if err != nil {
			return
		}
		parsed := netip.MustParseAddrPort(addr)
		if again, _ := request.ParseBrokerAddr(
			addr,
		); again != addr || !parsed.Addr().IsLoopback() ||
			parsed.Port() == 0 ||
			strings.ContainsAny(runningName(addr), `/\:`) {
			t.Errorf("%q became %q", text, addr)
		}
	})
}
