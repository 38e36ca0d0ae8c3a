package doctor

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// ThisMachine describes where doctor runs. flags gives those of each of kubetoken's commands.
func ThisMachine(flags func(command string) []source.Option) (check.Machine, error) {
	addr, err := request.ParseBrokerAddr(
		cmp.Or(os.Getenv(request.VariableFor("broker-addr")), request.DefaultBrokerAddr),
	)
	machine := check.Machine{
		Getenv: usableVariable, Flags: flags, Kubetoken: "kubetoken", BrokerAddr: addr,
		Finds: func(command string) bool {
			_, err := exec.LookPath(command)
			return err == nil
		},
	}
	if self, err := os.Executable(); err == nil && !machine.Finds("kubetoken") {
		machine.Kubetoken = filepath.ToSlash(self)
	}
	if home, err := host.Home(); err == nil {
		machine.BrokerCA = broker.CAPath(home)
		_, err := os.Stat(machine.BrokerCA)
		machine.HasBrokerCA = err == nil
	}
	return machine, err
}

// usableVariable treats a kubeconfig's variable as unset if it holds content, which a fix would print as a path.
func usableVariable(name string) string {
	value := os.Getenv(name)
	if strings.Contains(name, "CONFIG") && host.CheckPath(value) != nil {
		return ""
	}
	return value
}
