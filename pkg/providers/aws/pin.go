package aws

import (
	"os"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
)

// pin accepts a profile that does not exist yet, because a kubeconfig may be written before the profile is.
func pin(options Options) (source.Pins, error) {
	e, err := newEKS(options)
	if err != nil {
		return source.Pins{}, err
	}
	s, err := e.load()
	if err != nil {
		return source.Pins{}, err
	}
	pins := source.Pins{Flags: map[string]string{}, Env: map[string]string{}}
	switch {
	case s.fipsRegion:
		pins.Flags["region"] = "fips-" + s.region
	case !e.namedByARN:
		pins.Flags["region"] = s.region
	}
	if e.Account == "" {
		if pins.Flags["account"] = s.knownAccount(); pins.Flags["account"] == "" {
			pins.Missing = "account"
		}
	}
	if s.region == "" {
		pins.Missing = "region"
	}
	// The flag would put the profile ahead of credentials in the environment, and so change who signs.
	if e.Profile == "" && source.Variable("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE").
		Given() {
		pins.Env["AWS_PROFILE"] = s.chosenProfile.Value
	} else {
		pins.Flags["profile"] = s.chosenProfile.Value
	}
	for _, name := range []string{"AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT"} {
		pins.Env[name] = strings.ToLower(source.Variable(name).Value)
	}
	for _, name := range []string{
		"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_LOGIN_CACHE_DIRECTORY", "AWS_CA_BUNDLE",
	} {
		if path := source.Variable(name).Value; path != "" {
			if pins.Env[name], err = host.AbsPath(expandPath(path)); err != nil {
				return source.Pins{}, err
			}
		}
	}
	// An empty variable hides its file. A kubeconfig keeps no empty variable, so it names the null device.
	if s.files.configPath == "" {
		pins.Env["AWS_CONFIG_FILE"] = os.DevNull
	}
	if s.files.credentialsPath == "" {
		pins.Env["AWS_SHARED_CREDENTIALS_FILE"] = os.DevNull
	}
	return pins, nil
}
