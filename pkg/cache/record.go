package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
)

// A file is one line of format and checksum, then the record as JSON. The
// checksum covers the file's name, so a renamed entry is invalid.
const (
	format     = "kubetoken-cache 1"
	largestRaw = 4 << 20
)

type record struct {
	Source    string      `json:"source"`
	Label     string      `json:"label"`
	Stored    time.Time   `json:"stored"`
	Expiry    time.Time   `json:"expiry"`
	Refreshes []time.Time `json:"refreshes,omitempty"`
	Data      []byte      `json:"data"`
}

type storedCredential struct {
	Token             string    `json:"token,omitempty"`
	ClientCertificate []byte    `json:"certificate,omitempty"`
	ClientKey         []byte    `json:"key,omitempty"`
	Expiry            time.Time `json:"expiry"`
}

func newRecord(key Key, entry Entry) record {
	return record{Source: key.Source, Label: key.Label, Stored: time.Now(), Expiry: entry.Expiry, Data: entry.Data}
}

func (r record) entry() Entry { return Entry{Data: r.Data, Expiry: r.Expiry} }

// fileName puts each part's length before it, so that no two keys encode alike.
func (k Key) fileName() string {
	hash := sha256.New()
	for _, part := range append([]string{format, k.Source}, k.Identity...) {
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		hash.Write([]byte(part))
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// helperName names a helper file of the entry called name. It has the form of an entry's name, so it is pruned too.
func helperName(name string, purpose ...string) string {
	return Key{Source: "side of " + name, Identity: purpose}.fileName()
}

func header(name string, body []byte) string {
	sum := sha256.Sum256(append([]byte(name), body...))
	return format + " " + hex.EncodeToString(sum[:])
}

func encode(name string, r record) ([]byte, error) {
	body, err := json.Marshal(r)
	return append([]byte(header(name, body)+"\n"), body...), err
}

func decode(name string, raw []byte) (record, error) {
	first, body, _ := bytes.Cut(raw, []byte("\n"))
	if string(first) != header(name, body) {
		return record{}, errors.New("the entry is damaged")
	}
	var r record
	if err := json.Unmarshal(body, &r); err != nil {
		return record{}, errors.New("the entry is not a record")
	}
	return r, nil
}

func (c *Cache) path(name string) string { return filepath.Join(c.dir, name) }

// read returns the zero record, which is never fresh, on any fault.
func (c *Cache) read(name string) record {
	r, err := c.load(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.log.Debug("cache entry ignored", "reason", err)
	}
	return r
}

func (c *Cache) load(name string) (record, error) {
	if err := host.CheckPrivateDir(c.dir); err != nil {
		return record{}, err
	}
	raw, err := host.ReadPrivate(c.path(name), largestRaw)
	if err != nil {
		return record{}, err
	}
	return decode(name, raw)
}

// store reports whether others can now read r. If not it removes the old entry, which may have been rejected.
func (c *Cache) store(name string, r record) bool {
	if !r.fresh() {
		c.remove(name)
		return false
	}
	err := c.write(name, r)
	if err != nil {
		c.log.Debug("cache entry not saved", "reason", err)
		c.remove(name)
	}
	c.prune()
	return err == nil
}

func (c *Cache) write(name string, r record) error { return c.writeUntil(name, r, r.Expiry) }

// writeUntil sets the file's modification time to keep, so that pruning need not open it before then.
func (c *Cache) writeUntil(name string, r record, keep time.Time) error {
	raw, err := encode(name, r)
	if err != nil {
		return err
	}
	if err := host.MakePrivateDir(c.dir); err != nil {
		return err
	}
	if err := host.WritePrivate(c.path(name), raw); err != nil {
		return err
	}
	_ = os.Chtimes(c.path(name), time.Time{}, keep)
	return nil
}

func (c *Cache) remove(name string) {
	if host.CheckPrivateDir(c.dir) == nil {
		_ = os.Remove(c.path(name))
	}
}
