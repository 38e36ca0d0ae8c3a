package broker

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	runHint  = "use `kubetoken run`, which needs no fixed port"
	portHint = "free the port, choose another with --broker-addr and in the provider's host, or " + runHint
	// A broker that is leaving, or whose key was just replaced, frees the port within this time.
	handover  = 4 * time.Second
	startLock = "start.lock"
)

var (
	errLeaving      = errors.New("it is shutting down")
	errOtherVersion = errors.New("was started by another version of kubetoken")
)

// register returns a ticket or NeedsTarget, and starts the broker if none is running.
func register(ctx context.Context, home, addr string, request registerRequest) (registerResponse, error) {
	id, err := ensureIdentity(ctx, home)
	if err != nil {
		return registerResponse{}, err
	}
	request.Build = buildID()
	var giveUp time.Time
	for {
		response, err := control[registerResponse](ctx, id, addr, registerPath(), &request)
		switch {
		case err == nil && response.Failure != nil:
			return registerResponse{}, response.Failure.Err()
		case errors.Is(err, errOtherVersion):
			return registerResponse{}, cannotStart("the broker at %s %w", addr, err).
				WithHint("run `kubetoken broker stop`, and try again")
		case err == nil && (response.Ticket != "" || response.NeedsTarget):
			return response, nil
		case err == nil:
			err = errLeaving
		case nobodyListens(err):
			// Whichever broker starts now is new enough, even if the binary has changed under this call.
			request.Build = ""
			// A failed start is tried again: the last broker may still be letting go of the port.
			if err = start(ctx, home, addr); err == nil && giveUp.IsZero() {
				giveUp = time.Now().Add(handover)
				continue
			}
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(handover)
		}
		if late := time.Now().After(giveUp); (late && err != nil) || !callctx.Sleep(ctx, 50*time.Millisecond) {
			return registerResponse{}, explain(addr, err)
		}
	}
}

// CheckPort fails if a plugin call could not use addr. It starts no broker.
func CheckPort(ctx context.Context, home, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, handover)
	defer cancel()
	id, err := ensureIdentity(ctx, home)
	if err != nil {
		return err
	}
	_, err = control[Instance](ctx, id, addr, statusPath, nil)
	if err == nil {
		return nil
	}
	if !nobodyListens(err) {
		return explain(addr, err)
	}
	// No broker of this HOME starts meanwhile, and finds the port taken by this check.
	unlock, err := lock(ctx, home, startLock)
	if err != nil {
		return cannotStart("cannot check the broker's port: %w", err)
	}
	defer unlock()
	if slices.Contains(running(home), addr) {
		return nil
	}
	listener, err := listen(addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

func nobodyListens(err error) bool {
	cause, ok := errors.AsType[*net.OpError](err)
	return ok && cause.Op == "dial"
}

func explain(addr string, err error) error {
	if known, ok := errors.AsType[*credential.Error](err); ok {
		return known
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok &&
		len(untrusted.UnverifiedCertificates) > 0 &&
		slices.Contains(untrusted.UnverifiedCertificates[0].Subject.Organization, organization) {
		return cannotStart("%s is held by the kubetoken broker of another user or another HOME", addr).
			WithHint("%s; or run `kubetoken broker stop` there; or choose another port with --broker-addr "+
				"and in the provider's host", runHint)
	}
	if err == nil {
		return cannotStart("the broker at %s did not answer in time", addr)
	}
	return cannotStart("%s is held by something that does not answer as your broker: %w", addr, err).WithHint(portHint)
}

// control makes one call. The handshake comes first, so nothing is sent to another program on the port.
func control[Response any](
	ctx context.Context, id identity, addr, path string, request *registerRequest,
) (response Response, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+addr+path, bytes.NewReader(body))
	if err != nil {
		return response, err
	}
	transport := &http.Transport{DialContext: web.Dial, TLSClientConfig: id.clientConfig(), DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return response, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return response, errOtherVersion
	}
	return response, json.NewDecoder(resp.Body).Decode(&response)
}

// start launches a broker unless another caller has done so meanwhile.
func start(ctx context.Context, home, addr string) error {
	unlock, err := lock(ctx, home, startLock)
	if err != nil {
		return cannotStart("cannot start the broker: %w", err)
	}
	defer unlock()
	if conn, err := web.Dial(ctx, "tcp", addr); err == nil {
		return conn.Close()
	}
	if err := launch(ctx, home, addr); err != nil {
		if known, ok := errors.AsType[*credential.Error](err); ok {
			return known
		}
		return cannotStart("cannot start the broker: %w", err)
	}
	return nil
}

// launch starts a broker that inherits none of this call's variables, folder, terminal or pipes.
func launch(ctx context.Context, home, addr string) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(executable, "broker", "serve", "--broker-addr", addr, "--idle-timeout",
		DefaultIdleTimeout.String(), "--"+ReportFlag)
	cmd.Env, cmd.Dir = []string{"KUBETOKEN_HOME=" + home}, rootOf(home)
	// Only a binary that was built to measure test coverage reads this.
	if dir := os.Getenv("GOCOVERDIR"); dir != "" {
		cmd.Env = append(cmd.Env, "GOCOVERDIR="+dir)
	}
	report, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	defer report.Close()
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = report.Close() })()
	var failed *failure.JSON
	if err := json.NewDecoder(report).Decode(&failed); err != nil {
		return fmt.Errorf("it did not report: %w", err)
	}
	return failed.Err()
}

func rootOf(path string) string { return filepath.VolumeName(path) + string(filepath.Separator) }

// ReportFlag makes `broker serve` call Report, for the process that launched it.
const ReportFlag = "report-start"

// Report tells the launcher how the start went.
func Report(w io.Writer, err error) { _ = json.NewEncoder(w).Encode(failure.Encode(err)) }

// buildID changes when the binary is replaced, whatever its version says.
func buildID() string {
	path, _ := os.Executable()
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}
