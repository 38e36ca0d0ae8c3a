package web

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestGuardKnowsLoopback(t *testing.T) {
	// Only the check runs here; nothing is dialled.
	for address, allowed := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "LOCALHOST:1": true,
		"192.0.2.1:1": false, "localhost.invalid:1": false, "0.0.0.0:1": false, ":1": false,
	} {
		func() {
			defer func() {
				if passed := recover() == nil; passed != allowed {
					t.Errorf("%s: passed is %t", address, passed)
				}
			}()
			requireLoopback(address)
		}()
	}
}

func TestParseEndpoint(t *testing.T) {
	for raw, safe := range map[string]bool{
		"https://issuer.invalid/x": true, "http://127.0.0.1:1\r\n": true,
		"http://issuer.invalid": false, "http://127.0.0.1@issuer.invalid": false, "issuer.invalid": false,
		"file:///x": false, "": false,
	} {
		if _, err := ParseEndpoint("--flag", raw); (err == nil) != safe {
			t.Errorf("%q: %v", raw, err)
		}
	}
}

func TestRetriesResendTheBodyAndStopAtAVerdict(t *testing.T) {
	statuses := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusBadRequest, http.StatusOK}
	bodies := make(chan string, len(statuses))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(statuses[len(bodies)])
		bodies <- string(body)
	}))
	defer server.Close()
	recorder := Recorder{Client: NewClient(NewTransport(nil))}
	resp, err := recorder.HTTPClient().Post(server.URL, "text/plain", io.MultiReader(strings.NewReader("form")))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	close(bodies)
	var got []string
	for body := range bodies {
		got = append(got, body)
	}
	if resp.StatusCode != http.StatusBadRequest || !slices.Equal(got, []string{"form", "form", "form"}) {
		t.Errorf("status %d after %q", resp.StatusCode, got)
	}
}

func TestRecorderKeepsTheLastOutcome(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		http.Error(w, "no such grant: "+r.PostFormValue("refresh_token"), http.StatusBadRequest)
	}))
	defer server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	recorder := Recorder{Client: NewClient(NewTransport(nil)), Context: ctx}
	post := func() Exchange {
		resp, err := recorder.HTTPClient().PostForm(server.URL, url.Values{"refresh_token": {"MARKER"}})
		if err == nil {
			resp.Body.Close()
		}
		return recorder.Last
	}

	last := post()
	if last.Err != nil || "http://"+last.Host != server.URL || last.ClockAhead.Round(time.Hour) != time.Hour ||
		redact.String(string(last.Body)) != "no such grant: [redacted]\n" {
		t.Errorf("after a refusal: %+v", last)
	}
	cancel()
	if last = post(); credential.KindOf(last.Err) != credential.Unavailable || last.Status != 0 {
		t.Errorf("after the recorder's context ended: %+v", last)
	}
}

func TestOnlyInstanceAddressesSkipTheProxy(t *testing.T) {
	for host, want := range map[string]bool{
		"169.254.169.254": true, "fd00:ec2::254": true, "10.0.0.1": false, "sts.googleapis.com": false,
	} {
		if isInstanceAddress(host) != want {
			t.Errorf("isInstanceAddress(%q) is not %v", host, want)
		}
	}
}
