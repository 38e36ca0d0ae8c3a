package aws

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// session is one call's view of the options, the environment and the shared files.
type session struct {
	*eks
	files *sharedFiles
	// sdk is nil unless the chain is the SDK's. files then holds only the paths.
	sdk *sdkConfig
	// chosenProfile is given only if a flag or a variable names one.
	chosenProfile  source.Setting
	profile        profile
	profileMissing bool

	// region is the cluster's region, or "" if it is not set. Signing then uses impliedRegion, which is in the
	// credentials' partition.
	region, impliedRegion string
	// fipsRegion says that region was given in the form fips-us-east-1.
	fipsRegion bool
	// askedInstance says that instance metadata has been asked for the region.
	askedInstance bool

	transport *http.Transport
}

func (e *eks) open() (*session, error) {
	s, err := e.load()
	if err != nil {
		return nil, err
	}
	return s, s.requireProfile()
}

func (e *eks) load() (_ *session, err error) {
	s := &session{eks: e, region: e.Region, fipsRegion: e.fipsRegion}
	s.chosenProfile = cmp.Or(source.Flag("--profile", e.Profile), source.Variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE"))
	if e.CredentialChain == SDKChain {
		err = s.loadAsSDK()
	} else {
		err = s.loadAsCLI()
	}
	if err != nil || s.region != "" {
		return s, err
	}
	region := cmp.Or(source.Variable("AWS_REGION", "AWS_DEFAULT_REGION"), s.profile.setting("region"))
	// An indented line under the region becomes part of its value.
	region.Value, _, _ = strings.Cut(region.Value, "\n")
	s.region, s.fipsRegion, err = parseRegion(region)
	return s, err
}

func (s *session) requireProfile() error {
	if !s.profileMissing {
		return nil
	}
	if err := cmp.Or(s.files.unreadable, s.files.checkPaths()); err != nil {
		return err
	}
	name := s.profile.name
	if redact.Content(name) != "" {
		name = "NAME"
	}
	return credential.Errorf(credential.NoCredentials, "profile %s is in neither %s nor %s",
		redact.Quote(s.profile.name), s.files.configPath, s.files.credentialsPath).
		WithHint("check %s; its section is [profile %s] in the first file and [%[2]s] in the second",
			s.chosenProfile.Name, name)
}

// setting returns the variable that is named after key, or else the profile's key.
func (s *session) setting(key string) source.Setting {
	return cmp.Or(source.Variable("AWS_"+strings.ToUpper(key)), s.profile.setting(key))
}

func (s *session) enabled(key string) bool { return strings.EqualFold(s.setting(key).Value, "true") }
