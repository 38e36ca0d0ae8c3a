package testkit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

const (
	requireOthers = `terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
    helm       = { source = "registry.terraform.io/hashicorp/helm" }
`
	// RequiredProviders names the providers as both OpenTofu and Terraform find them in the mirror.
	RequiredProviders = requireOthers + "  }\n}\n"
	// RequiredProvidersWithKubetoken is for a sandbox that has had OfferProvider.
	RequiredProvidersWithKubetoken = requireOthers + `    kubetoken  = { source = "kubetoken/kubetoken" }` +
		"\n  }\n}\n"

	// RequiredKubectl is for a sandbox that has had OfferProvider("kubectl"). conda-forge installs alekc/kubectl under
	// this address.
	RequiredKubectl = `kubectl = { source = "registry.terraform.io/hashicorp/kubectl" }`

	platform = runtime.GOOS + "_" + runtime.GOARCH
)

// Terraform runs "tofu" or "terraform" in dir, under Home, with providers from
// the local mirror alone. KUBETOKEN_TEST_PROVIDERS names another mirror.
func (s *Sandbox) Terraform(program, dir, subcommand string, args ...string) Result {
	s.t.Helper()
	return s.Finish(s.TerraformCommand(program, dir, subcommand, args...))
}

// TerraformCommand prepares what Terraform runs.
func (s *Sandbox) TerraformCommand(program, dir, subcommand string, args ...string) *exec.Cmd {
	s.t.Helper()
	config := s.Env["TF_CLI_CONFIG_FILE"]
	if config == "" {
		config = s.Write(filepath.Join(dir, ".terraformrc"),
			fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", s.mirror()))
	}
	return s.With("TF_CLI_CONFIG_FILE", config, "TF_IN_AUTOMATION", "1", "TF_INPUT", "0",
		"TF_CLI_ARGS_"+subcommand, "-no-color").
		Command(program, append([]string{"-chdir=" + s.Path(dir), subcommand}, args...)...)
}

func (s *Sandbox) mirror() string {
	s.t.Helper()
	SkipIfShort(s.t)
	mirror := os.Getenv("KUBETOKEN_TEST_PROVIDERS")
	if mirror == "" {
		mirror = filepath.Join(ToolsPrefix(), "plugins")
	}
	if _, err := os.Stat(mirror); err != nil {
		Skip(s.t, "needs the kubernetes and helm providers, which `make tools` installs")
	}
	return mirror
}

// OfferProvider lets Terraform find kubetoken/kubetoken, built with the dial guard. It also offers the providers
// pinned in scripts/tools-LIST.txt for each of lists, and these replace the ones of the same name in tools.txt.
//
// Every provider becomes a development override, which needs no `init` and spares each command the hashing of
// 150 MB. Modules need `get`.
func (s *Sandbox) OfferProvider(lists ...string) {
	s.t.Helper()
	mirrors := []string{s.mirror(), s.ownMirror()}
	for _, list := range lists {
		mirror := filepath.Join(ToolsPrefixOf(list), "plugins")
		if _, err := os.Stat(mirror); err != nil {
			Skip(s.t, "needs the providers in scripts/tools-"+list+".txt, which `make tools` installs")
		}
		mirrors = append(mirrors, mirror)
	}
	byName := map[string]string{}
	var config strings.Builder
	for _, mirror := range mirrors {
		for _, folder := range must(filepath.Glob(filepath.Join(mirror, "*", "*", "*", "*", platform))) {
			parts := strings.Split(filepath.ToSlash(folder), "/")
			byName[strings.Join(parts[len(parts)-4:len(parts)-2], "/")] = folder
		}
	}
	config.WriteString("provider_installation {\n  dev_overrides {\n")
	for name, folder := range byName {
		for _, registry := range registries {
			fmt.Fprintf(&config, "    %q = %q\n", registry+"/"+name, folder)
		}
	}
	config.WriteString("  }\n")
	for _, mirror := range mirrors {
		fmt.Fprintf(&config, "  filesystem_mirror { path = %q }\n", mirror)
	}
	s.Env["TF_CLI_CONFIG_FILE"] = s.Write(".provider.tfrc", config.String()+"}\n")
}

var registries = []string{"registry.terraform.io", "registry.opentofu.org"}

// ownMirror returns a mirror that holds kubetoken's provider under both registries' names.
func (s *Sandbox) ownMirror() string {
	s.t.Helper()
	binary, err := guardedProvider()
	Must(s.t, err)
	mirror := s.Path(".provider-mirror")
	for _, registry := range registries {
		link := filepath.Join(mirror, registry, "kubetoken", "kubetoken", "0.0.1", platform, providerName+"_v0.0.1")
		Must(s.t, os.MkdirAll(filepath.Dir(link), 0o700))
		if err := os.Symlink(binary, link); !errors.Is(err, fs.ErrExist) {
			Must(s.t, err)
		}
	}
	return mirror
}

const providerName = "terraform-provider-kubetoken"

// KUBETOKEN_TEST_PROVIDER_BINARY names a provider that is already built, as KUBETOKEN_TEST_BINARY does the command.
var guardedProvider = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("KUBETOKEN_TEST_PROVIDER_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return Build(filepath.Join("test", providerName), "./cmd/"+providerName, "-tags=dialguard")
})
