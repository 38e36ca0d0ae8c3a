package source

import "context"

// PinFinder is a source that can ask its cloud for the flag that Pins.Missing names.
type PinFinder interface {
	// FindPins returns flags as in Pins.Flags. It needs working credentials, but the cluster need not exist.
	FindPins(ctx context.Context) (map[string]string, error)
}
