//go:build !linux

package testkit

import (
	"errors"
	"net"
)

type namespace struct{ pid int }

func startNamespace(*Sandbox) (*namespace, error) { return nil, errors.ErrUnsupported }

func (*namespace) dial(string) (net.Conn, error) { return nil, errors.ErrUnsupported }

func (*namespace) listen(string) (net.Listener, error) { return nil, errors.ErrUnsupported }
