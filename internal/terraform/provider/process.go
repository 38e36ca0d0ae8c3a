package provider

import (
	"context"
	"os"
	"runtime"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/worker"
)

// Main serves Terraform or, in a worker, answers the provider.
func Main(ctx context.Context, args []string) error {
	if worker.IsWorker(args) {
		source.Register(inlineSource())
		return auth.ServeWorker(ctx)
	}
	go exitWithParent(os.Getppid())
	k := &kubetoken{}
	defer k.close()
	return providerserver.Serve(ctx, func() provider.Provider { return k }, providerserver.ServeOpts{
		Address: "registry.terraform.io/" + block.ProviderSource,
	})
}

// exitWithParent keeps a proxy that holds admin credentials from outliving
// a Terraform that was killed. A worker ends when its pipes close.
func exitWithParent(parent int) {
	if runtime.GOOS == "windows" {
		process, err := os.FindProcess(parent)
		if err != nil {
			return
		}
		if _, err := process.Wait(); err != nil {
			return
		}
	} else {
		for os.Getppid() == parent {
			time.Sleep(250 * time.Millisecond)
		}
	}
	os.Exit(1)
}
