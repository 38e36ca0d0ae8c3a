package testkit

import (
	"errors"
	"testing"
)

func TestClusterAsksItsWebhook(t *testing.T) {
	cluster := StartCluster(t, ClusterOptions{ReviewToken: func(token string) (string, error) {
		if token != "right" {
			return "", errors.New("unknown token")
		}
		return "alice", nil
	}})
	s := NewSandbox(t)
	s.Whoami(s.Write("right", cluster.TokenKubeconfig("right"))).Exit(0, "alice")
	s.Whoami(s.Write("wrong", cluster.TokenKubeconfig("wrong"))).Exit(1, "Unauthorized")
}
