package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
)

func ownMessage(message string) string { return "kubetoken: " + redact.String(message) }

func encodeStatus(code int, message string, details *metav1.StatusDetails) []byte {
	status := metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Message: message, Code: int32(code), Details: details,
	}
	// Kubernetes names its reasons after the HTTP statuses, and has none for 502.
	if code != http.StatusBadGateway {
		status.Reason = metav1.StatusReason(strings.ReplaceAll(http.StatusText(code), " ", ""))
	}
	body, _ := json.Marshal(status)
	return body
}

func encodeOwnStatus(code int, message string) []byte {
	return encodeStatus(code, ownMessage(message), &metav1.StatusDetails{Group: kube.ProxyStatusGroup})
}

// writeStatus answers with a Kubernetes Status, whose message Terraform prints.
func writeStatus(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(encodeOwnStatus(code, message))
}

func statusAnswer(code int, message string) *http.Response {
	return jsonAnswer(code, encodeOwnStatus(code, message))
}

func jsonAnswer(code int, body []byte) *http.Response {
	resp := &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}}
	setBody(resp, body)
	return resp
}

func setBody(resp *http.Response, body []byte) {
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

// readStatus consumes resp's body. It returns an empty Status for a body that holds none.
func readStatus(resp *http.Response) (status metav1.Status) {
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	var envelope runtime.Unknown
	if encoded, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); !isProtobuf {
		_ = json.Unmarshal(body, &status)
	} else if envelope.Unmarshal(encoded) == nil {
		_ = status.Unmarshal(envelope.Raw)
	}
	return status
}
