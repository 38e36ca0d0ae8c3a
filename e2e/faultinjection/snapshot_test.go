package faultinjection

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// snapshot is Terraform's state and the namespace's objects. Restoring one costs far less than applying again.
type snapshot struct {
	// state is empty if there is no state file.
	state   string
	objects []object
}

// object is a ConfigMap, or a Secret in which Helm records one revision of a release.
type object struct {
	Metadata struct {
		Name        string            `json:"name"`
		UID         string            `json:"uid,omitempty"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Type string            `json:"type,omitempty"`
	Data map[string]string `json:"data"`

	resource string
}

func (o object) isRecord() bool { return o.resource == "secrets" }

func (o object) String() string {
	if o.isRecord() {
		return fmt.Sprintf("revision %s (%s)", o.Metadata.Labels["version"], o.Metadata.Labels["status"])
	}
	return fmt.Sprintf("ConfigMap %s (%s)", o.Metadata.Name, o.Data["value"])
}

// record is the part of a Helm revision that the invariants read.
type record struct {
	Chart struct{ Metadata struct{ Name string } }
	Info  struct{ Status, Description string }
}

// record decodes a revision: JSON, compressed, in Helm's base64 and then in the Secret's.
func (o object) record() (decoded record, err error) {
	inner, err := base64.StdEncoding.DecodeString(o.Data["release"])
	if err != nil {
		return decoded, err
	}
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(inner)))
	if err != nil {
		return decoded, err
	}
	err = json.NewDecoder(reader).Decode(&decoded)
	return decoded, err
}

var resources = []string{"configmaps", "secrets"}

// admin makes a request to the API server itself, and requires success.
func (r *rig) admin(method, path, body string) []byte {
	r.t.Helper()
	code, answer := r.cluster.Admin(method, path, body)
	if code/100 != 2 {
		r.t.Fatalf("%s %s: %d %s", method, path, code, answer)
	}
	return []byte(answer)
}

func (r *rig) collection(resource string) string {
	return "/api/v1/namespaces/" + r.namespace + "/" + resource
}

func (r *rig) takeSnapshot() (s snapshot) {
	state, err := os.ReadFile(r.sandbox.Path(statePath))
	if !errors.Is(err, fs.ErrNotExist) {
		testkit.Must(r.t, err)
	}
	s.state = string(state)
	for _, resource := range resources {
		var list struct{ Items []object }
		testkit.Must(r.t, json.Unmarshal(r.admin(http.MethodGet, r.collection(resource), ""), &list))
		for _, item := range list.Items {
			item.resource = resource
			s.objects = append(s.objects, item)
		}
	}
	return s
}

func (r *rig) deleteObjects() {
	for _, resource := range resources {
		r.admin(http.MethodDelete, r.collection(resource), "")
	}
}

// restore returns s as it was restored. The API server gives each object a new UID, which goes into the state too.
func (r *rig) restore(s snapshot) snapshot {
	r.deleteObjects()
	s.objects = slices.Clone(s.objects)
	for i := range s.objects {
		o := &s.objects[i]
		oldUID := o.Metadata.UID
		o.Metadata.UID = ""
		testkit.Must(r.t, json.Unmarshal(r.admin(http.MethodPost, r.collection(o.resource), testkit.JSON(o)), o))
		s.state = strings.ReplaceAll(s.state, oldUID, o.Metadata.UID)
	}
	r.sandbox.Write(statePath, s.state)
	return s
}

// instance is a resource instance in the state.
type instance struct {
	Status     string
	Attributes struct{ ID string }
}

// instances returns the state's instances of the client's resource type.
func (r *rig) instances(s snapshot) (all []instance) {
	if s.state == "" {
		return nil
	}
	var state struct {
		Resources []struct {
			Type      string
			Instances []instance
		}
	}
	testkit.Must(r.t, json.Unmarshal([]byte(s.state), &state))
	for _, resource := range state.Resources {
		if resource.Type == r.client.resourceType {
			all = append(all, resource.Instances...)
		}
	}
	return all
}

// isInState reports whether the state has the ConfigMap or its release. Every client's ID ends with the name.
func (r *rig) isInState(s snapshot) bool {
	return slices.ContainsFunc(
		r.instances(s),
		func(i instance) bool { return strings.HasSuffix(i.Attributes.ID, "app") },
	)
}

// These differ from one run to the next, and do not change what the next `apply` does.
var volatile = regexp.MustCompile(
	`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|"(serial|resource_version|first_deployed|last_deployed)": *"?\d+`)

// fingerprint is the same for snapshots from which `apply` does the same.
func (s snapshot) fingerprint() string {
	return fmt.Sprint(volatile.ReplaceAllString(s.state, ""), s.objects)
}
