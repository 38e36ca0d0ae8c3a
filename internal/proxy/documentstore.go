package proxy

import (
	"context"
	"sync"
	"time"
)

const (
	// documentBudget is half of 64 MB, because Go lets its heap grow to twice what is in use.
	documentBudget = 32_000_000
	// A larger document is passed on and not kept. The largest of a new cluster is 1.5 MB.
	largestDocument = 4_000_000
	// documentOverhead stands for the key, the headers and the timer.
	documentOverhead = 1000
	// A document that no request has used for this long is dropped.
	documentLife = 10 * time.Minute
	// A request waits this long for another request's download, and then downloads the document itself.
	downloadWait = 10 * time.Second
)

// documents is shared by every proxy in the process, so that a broker's many proxies have one budget.
var documents documentStore

// documentStore holds documents within documentBudget. A document counts against the budget from before its download
// until its last request has ended, even if it was dropped meanwhile.
type documentStore struct {
	mu        sync.Mutex
	kept      map[documentKey]*document
	downloads map[documentKey]chan struct{}
	size      int
}

type document struct {
	etag, contentType, encoding string
	body                        []byte

	// These are under the store's lock. holders counts the requests, and one more while the document is kept.
	size, holders int
	used          time.Time
	expiry        *time.Timer
}

// awaitFirstDownload lets only one request download a document that is not kept yet. The first caller returns at once.
// Later callers wait until the first caller calls done.
func (s *documentStore) awaitFirstDownload(ctx context.Context, key documentKey) (done func()) {
	s.mu.Lock()
	finished, underWay := s.downloads[key]
	if !underWay && s.kept[key] == nil {
		defer s.mu.Unlock()
		if s.downloads == nil {
			s.downloads = map[documentKey]chan struct{}{}
		}
		s.downloads[key] = make(chan struct{})
		return func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			close(s.downloads[key])
			delete(s.downloads, key)
		}
	}
	s.mu.Unlock()
	if underWay {
		select {
		case <-finished:
		case <-ctx.Done():
		case <-time.After(downloadWait):
		}
	}
	return func() {}
}

// acquire returns the kept document, or nil.
func (s *documentStore) acquire(ctx context.Context, key documentKey) *document {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.kept[key]
	if d != nil {
		s.hold(ctx, d)
		d.used = time.Now()
		d.expiry.Reset(documentLife)
	}
	return d
}

// reserve returns an empty document with room for the largest body. To make room it drops the documents that were used
// longest ago. It returns nil if requests hold the whole budget.
func (s *documentStore) reserve(ctx context.Context) *document {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.size+largestDocument > documentBudget {
		var oldest documentKey
		for key, d := range s.kept {
			if other := s.kept[oldest]; d.holders == 1 && (other == nil || d.used.Before(other.used)) {
				oldest = key
			}
		}
		if s.kept[oldest] == nil {
			return nil
		}
		s.drop(oldest)
	}
	s.size += largestDocument
	d := &document{size: largestDocument}
	s.hold(ctx, d)
	return d
}

// keep stores a reserved document, and gives back the room that it did not need.
func (s *documentStore) keep(key documentKey, d *document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := cap(d.body) + len(d.etag) + len(d.contentType) + len(d.encoding) + documentOverhead
	if size > d.size || d.holders == 0 {
		return
	}
	if s.kept == nil {
		s.kept = map[documentKey]*document{}
	}
	s.drop(key)
	s.size -= d.size - size
	s.kept[key], d.size, d.used = d, size, time.Now()
	d.holders++
	d.expiry = time.AfterFunc(documentLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.kept[key] == d {
			s.drop(key)
		}
	})
}

// hold counts d against the budget until ctx ends. Like drop and release, it requires the lock.
func (s *documentStore) hold(ctx context.Context, d *document) {
	d.holders++
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.release(d)
	})
}

func (s *documentStore) drop(key documentKey) {
	if d := s.kept[key]; d != nil {
		delete(s.kept, key)
		d.expiry.Stop()
		s.release(d)
	}
}

func (s *documentStore) release(d *document) {
	if d.holders--; d.holders == 0 {
		s.size -= d.size
	}
}
