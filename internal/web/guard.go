package web

import "net"

var guard func(address string)

// GuardDials makes any dial beyond loopback panic before a packet is sent. Tests
// call it, and so does a binary built with the dialguard tag; a release does not.
func GuardDials() { guard = requireLoopback }

func requireLoopback(address string) {
	if host, _, _ := net.SplitHostPort(address); !IsLoopback(host) {
		panic("dial guard: " + address + " is not loopback")
	}
}
