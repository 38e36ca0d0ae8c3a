package azure_test

import (
	"testing"

	standin "github.com/kubetoken/kubetoken/internal/standin/azure"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

func testExamples(*testing.T, *standin.Cloud, *testkit.Cluster) {}
