package kube

import (
	"context"
	"net/url"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// MetadataList is the Kind that asks for objects' metadata, and for none of their content.
	MetadataList = "PartialObjectMetadataList"
	// AcceptMetadataList is the Accept header for that Kind.
	AcceptMetadataList = "application/json;as=" + MetadataList + ";g=meta.k8s.io;v=v1"
)

// List returns the objects of a request that has no Name. With an error, they are those of the pages so far.
func List[T any](ctx context.Context, s *Session, r Request) ([]T, error) {
	// A page must stay under the size limit for a response, and a shoot can take some tens of KiB.
	r.query = url.Values{"limit": {"50"}}
	if r.Kind == MetadataList {
		r.query.Set("limit", "250")
	}
	var items []T
	for seen := map[string]bool{}; ; {
		var page struct {
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []T `json:"items"`
		}
		if err := Do(ctx, s, r, &page); err != nil {
			return items, err
		}
		next := page.Metadata.Continue
		if seen[next] {
			return items,
				credential.Errorf(credential.Unavailable, "%s gives the same page of %s again", s, r.Resource).
					WithHint(wrongServerHint)
		}
		if items = append(items, page.Items...); next == "" {
			return items, nil
		}
		seen[next] = true
		r.query.Set("continue", next)
	}
}
