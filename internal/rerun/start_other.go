//go:build !linux && !darwin && !windows

package rerun

func startTime(int) string { return "" }
