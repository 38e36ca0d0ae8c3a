package kubeconfigsecret

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const mostCandidates = 64

// candidate is the content of one key. Its credential can be used even if its cluster is
// invalid, because a client that asks only for the credential already has the address.
type candidate struct {
	key        string
	cred       credential.Credential
	credErr    error
	cluster    credential.Cluster
	clusterErr error
}

// choice is what the user says about a Secret's content.
type choice struct {
	key, context string
	override     kubeconfig.Override
}

func newCandidate(key string, config *kubeconfig.Untrusted, err error, o choice) candidate {
	c := candidate{key: key, credErr: err}
	if err == nil {
		c.cred, c.credErr = config.Credential(o.context)
		c.cluster, c.clusterErr = config.ClusterWith(o.context, o.override)
	}
	return c
}

func (c candidate) differs(other candidate) bool {
	return !reflect.DeepEqual(c.cred, other.cred) || !reflect.DeepEqual(c.cluster, other.cluster) ||
		fmt.Sprint(c.credErr, c.clusterErr) != fmt.Sprint(other.credErr, other.clusterErr)
}

// find prefers a whole document, under any key, to credentials spread over several keys.
func find(data map[string][]byte, o choice) (candidate, error) {
	values, size := fields{}, 0
	for key, value := range data {
		values[key], size = unwrap(value), size+len(value)
	}
	if size > kubeconfig.MaxUntrustedSize {
		return candidate{}, credential.Errorf(credential.Malformed, "it is larger than the limit of %d MiB",
			kubeconfig.MaxUntrustedSize>>20)
	}
	keys := slices.Sorted(maps.Keys(values))
	if o.key != "" {
		return findAt(values, keys, o)
	}
	var candidates []candidate
	for _, key := range keys {
		if config, err := values.document(key); config != nil || err != nil {
			if candidates = append(candidates, newCandidate(key, config, err, o)); len(candidates) > mostCandidates {
				return candidate{}, credential.Errorf(credential.Malformed,
					"it holds more than the limit of %d kubeconfigs", mostCandidates).WithHint("choose one with --key")
			}
		}
	}
	switch {
	case len(candidates) > 0:
		return only(candidates)
	case slices.ContainsFunc(keys, isSeparateKey) || values.holdsAuthority():
		config, err := values.fromSeparateKeys()
		return newCandidate("", config, err, o), err
	case len(keys) == 0 || slices.ContainsFunc(keys, values.blank):
		return candidate{}, notFilled()
	}
	return candidate{},
		credential.Errorf(credential.Malformed,
			"none of its keys (%s) holds a kubeconfig, an Argo CD cluster, a token or a client certificate",
			kubeconfig.List(keys...)).
			WithHint("check the Secret's name; with --key, the error says what is wrong with that key's value")
}

func findAt(values fields, keys []string, o choice) (candidate, error) {
	_, present := values[o.key]
	if !present && slices.ContainsFunc(keys, func(key string) bool { return !values.blank(key) }) {
		return candidate{},
			credential.Errorf(credential.Usage, "it has no key %s; its keys are %s", redact.Quote(o.key),
				kubeconfig.List(keys...)).
				WithHint("choose one of them with --key, or leave the flag out")
	}
	if values.blank(o.key) {
		return candidate{key: o.key}, notFilled()
	}
	config, err := values.document(o.key)
	if config == nil && err == nil {
		if isSeparateKey(o.key) {
			config, err = values.fromSeparateKeys()
		} else {
			config, err = kubeconfig.ParseUntrusted(values[o.key])
		}
	}
	return newCandidate(o.key, config, err, o), err
}

// only skips kubeconfigs that can never be used, such as a copy that names a token file. An expired or damaged
// kubeconfig still counts, because skipping it would silently change the identity.
func only(candidates []candidate) (candidate, error) {
	usable := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return errors.Is(c.credErr, kubeconfig.ErrRefused)
	})
	if len(usable) == 0 {
		return candidates[0], nil
	}
	if !slices.ContainsFunc(usable, usable[0].differs) {
		return usable[0], nil
	}
	var keys []string
	for _, c := range usable {
		keys = append(keys, c.key)
	}
	return candidate{}, credential.Errorf(credential.Usage, "its keys %s hold different kubeconfigs",
		kubeconfig.List(keys...)).WithHint("choose one with --key")
}

func notFilled() error {
	return credential.Errorf(credential.NotReady, "it is not filled yet").
		WithHint("try again later, or run `kubetoken wait` with the same flags")
}

func mentions(text []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
}
