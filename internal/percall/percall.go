// Package percall lets the steps of one call share what the cache would have held,
// in memory. Under --no-cache, minting and locating would otherwise each prompt,
// and an MFA code works only once.
package percall

import (
	"context"
	"sync"
)

type memoryKey struct{}

// With gives ctx an empty memory.
func With(ctx context.Context) context.Context {
	return context.WithValue(ctx, memoryKey{}, new(sync.Map))
}

// Load returns what was stored under name, or the zero value.
func Load[T any](ctx context.Context, name string) (value T) {
	if memory, ok := ctx.Value(memoryKey{}).(*sync.Map); ok {
		stored, _ := memory.Load(name)
		value, _ = stored.(T)
	}
	return value
}

// Store does nothing unless ctx has a memory.
func Store[T any](ctx context.Context, name string, value T) {
	if memory, ok := ctx.Value(memoryKey{}).(*sync.Map); ok {
		memory.Store(name, value)
	}
}
