//go:build dialguard

package web

func init() { GuardDials() }
