//go:build unix

package auth

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

// A worker ends its sessions only after every connection's handler has returned.
func TestStalledWriteDoesNotKeepTheWorkerAlive(t *testing.T) {
	var r request.Request
	r.ClusterProxy = "command:" + testkit.NewSandbox(t).Program("stalled", "printf x; exec sleep 600")
	var held heldTunnel
	life, parentExits := context.WithCancel(t.Context())
	defer parentExits()
	parent, stream := net.Pipe()
	defer parent.Close()
	input := bytes.NewReader(make([]byte, 8<<20))
	var returned atomic.Bool
	go func() {
		held.serve(life, r, envelope{Timeout: time.Minute, Question: question{Address: "api.test:443"}}, input,
			stream)
		returned.Store(true)
	}()
	const untilFirstByte = len("{}\n") + 4 + 4 + len("x")
	_, err := io.ReadFull(parent, make([]byte, untilFirstByte))
	testkit.Must(t, err)
	defer held.close()
	parentExits()
	testkit.Eventually(t, "the handler to return", returned.Load)
}
