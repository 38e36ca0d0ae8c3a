//go:build !linux && !darwin && !windows

package auth

func startTime(int) string { return "" }
