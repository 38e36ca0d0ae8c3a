package gardener

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// stored is a cache entry's data, whose version is part of its key.
type stored struct {
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
	// Authority is the shoot's CA when the certificate was issued.
	Authority []byte `json:"authority"`
	// TokenDigest is the digest of the token that the garden accepted when it issued the certificate.
	TokenDigest []byte `json:"proof"`
}

const storedVersion = "2"

// call is one use of the garden.
type call struct {
	Options
	garden *kube.Session
	who    []string
	key    cache.Key
}

// open reads the files that lead to the garden.
func (s *shootSource) open() (_ *call, err error) {
	c := &call{}
	if c.Options, err = s.options.withGarden(); err != nil {
		return nil, err
	}
	if c.garden, err = s.client.Open(c.management()); err != nil {
		return nil, err
	}
	if c.Project == "" {
		if c.Namespace = cmp.Or(c.Namespace, c.garden.Namespace()); c.Namespace == "" {
			return nil, credential.Errorf(credential.Usage, "%s has no namespace", c.garden).
				WithHint("say where the shoot is with --project or --namespace")
		}
	}
	return c, nil
}

// start is open, with the caller's identity and the cache key.
func (s *shootSource) start(ctx context.Context) (*call, error) {
	c, err := s.open()
	if err != nil {
		return nil, err
	}
	if c.who, err = c.garden.Identity(ctx); err != nil {
		return nil, err
	}
	if !c.garden.IdentifiesCaller() {
		c.Cache = nil
	}
	c.key = cache.Key{
		Source: "gardener", Label: c.Project + c.Namespace + "/" + c.Shoot + " (" + c.Access + ")",
		Identity: append([]string{
			storedVersion, c.Project, c.Namespace, c.Shoot, c.Access, c.Duration.String(), string(s.clientCA),
		}, c.who...),
	}
	return c, nil
}

// sameCaller is false if the garden's plugin, run again after a rejection, answered as someone else.
func (c *call) sameCaller(ctx context.Context) bool {
	who, err := c.garden.Identity(ctx)
	return err == nil && slices.Equal(who, c.who)
}

// entry is empty, and so is not stored, if the caller has changed.
func (c *call) entry(ctx context.Context, g grant) (cache.Entry, error) {
	if !c.sameCaller(ctx) {
		return cache.Entry{}, nil
	}
	data, err := json.Marshal(stored{
		Certificate: g.cred.ClientCertificate,
		Key:         g.cred.ClientKey,
		Authority:   g.authority(),
		TokenDigest: c.garden.TokenDigest(),
	})
	return cache.Entry{Data: data, Expiry: g.cred.Expiry}, err
}

func (s *shootSource) Credential(ctx context.Context) (credential.Credential, error) {
	c, err := s.start(ctx)
	if err != nil {
		return credential.Credential{}, err
	}
	defer c.garden.Close()
	var granted grant
	// The garden may refuse one token of a person and accept another.
	asking := callctx.WithRequest(ctx, string(c.garden.TokenDigest()))
	entry, err := c.Cache.Get(asking, c.key, func(ctx context.Context) (_ cache.Entry, err error) {
		if granted, err = c.request(ctx); err != nil {
			return cache.Entry{}, err
		}
		return c.entry(ctx, granted)
	})
	if err != nil || granted.config != nil {
		return granted.cred, err
	}
	var kept stored
	readable := json.Unmarshal(entry.Data, &kept) == nil
	if readable && !bytes.Equal(kept.TokenDigest, c.garden.TokenDigest()) {
		if err := c.verifyToken(ctx, entry.Expiry); err != nil {
			return credential.Credential{}, err
		}
	}
	if !readable || !c.sameCaller(ctx) {
		granted, err = c.request(ctx)
		return granted.cred, err
	}
	return credential.Credential{ClientCertificate: kept.Certificate, ClientKey: kept.Key, Expiry: entry.Expiry}, nil
}

// verifyToken checks a new token with the garden before the cached certificate of the user that it names is
// returned, because anyone can write a name into a token. The result has its own cache entry, so that the
// certificate's entry is not rewritten.
func (c *call) verifyToken(ctx context.Context, until time.Time) error {
	key := cache.Key{Source: c.key.Source, Label: "last garden login for " + c.key.Label, Identity: append([]string{
		"proof",
	}, c.key.Identity...)}
	err := c.Cache.Update(ctx, key, func(ctx context.Context, last cache.Entry) (cache.Entry, error) {
		if bytes.Equal(last.Data, c.garden.TokenDigest()) {
			return cache.Entry{}, errUnchanged
		}
		if err := c.authenticate(ctx); err != nil || !c.sameCaller(ctx) {
			return cache.Entry{}, err
		}
		return cache.Entry{Data: c.garden.TokenDigest(), Expiry: until}, nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// errUnchanged keeps an entry from being rewritten. The time at which it was stored is used to detect a rejection.
var errUnchanged = errors.New("unchanged")

func (s *shootSource) Cluster(ctx context.Context) (credential.Cluster, error) {
	found, err := s.Find(ctx)
	return found.Cluster, err
}

// Find always asks the garden, through the same subresource, so it needs no
// further permission. A new CA means a new shoot, whose certificate replaces the cached one.
func (s *shootSource) Find(ctx context.Context) (source.Found, error) {
	c, err := s.start(ctx)
	if err != nil {
		return source.Found{}, err
	}
	defer c.garden.Close()
	granted, err := c.request(ctx)
	if err != nil {
		return source.Found{}, err
	}
	// An error only means that nothing was stored.
	_ = c.Cache.Update(ctx, c.key, func(ctx context.Context, old cache.Entry) (cache.Entry, error) {
		var kept stored
		if json.Unmarshal(old.Data, &kept) == nil && bytes.Equal(kept.Authority, granted.authority()) {
			return cache.Entry{}, errUnchanged
		}
		return c.entry(ctx, granted)
	})
	cluster, err := granted.cluster(c.Address)
	if err != nil {
		return source.Found{}, err
	}
	return source.Found{
		Cluster: cluster, OtherAddresses: granted.otherAddresses(cluster.Server),
		Pins: c.garden.Pins(), Unfinished: granted.unfinished,
	}, nil
}
