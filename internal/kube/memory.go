package kube

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// pluginMemory keeps a plugin's last credential for later calls in this process.
// A plugin that is run twice by one parent assumes that its credential was rejected.
type pluginMemory struct {
	mu    sync.Mutex
	id    string
	cred  credential.Credential
	until time.Time
}

func (m *pluginMemory) credential(ctx context.Context, p *plugin, log *slog.Logger) (credential.Credential, error) {
	const lifeWhenUnstated = 5 * time.Minute
	m.mu.Lock()
	cred, usable := m.cred, m.id == p.id && time.Now().Before(m.until)
	m.mu.Unlock()
	if usable {
		return cred, nil
	}
	cred, err := p.run(ctx, log)
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.id, m.cred, m.until = p.id, cred, cmp.Or(cred.Expiry, time.Now().Add(lifeWhenUnstated))
	}
	return cred, err
}

func (m *pluginMemory) invalidate(rejected credential.Credential) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cred.Token == rejected.Token && bytes.Equal(m.cred.ClientCertificate, rejected.ClientCertificate) {
		m.id = ""
	}
}
