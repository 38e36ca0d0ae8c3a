package aws

import (
	"context"
	"encoding/xml"
	"maps"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// allValue is the value of --profiles or --regions that selects all of them.
const allValue = "all"

// listChoice is what a listing covers.
type listChoice struct {
	// profiles holds the value of --profiles, or else the one profile in the options, which may be "".
	profiles []string
	// regions is empty if each profile uses its own region, or if allRegions is set.
	regions                 []string
	allProfiles, allRegions bool
}

func chooseScopes(options Options, profiles, regions []string) (c listChoice, err error) {
	if c.profiles, c.allProfiles, err = readChoice("--profiles", profiles, "--profile", options.Profile); err != nil {
		return c, err
	}
	regions = strings.Fields(strings.ToLower(strings.Join(regions, " ")))
	if c.regions, c.allRegions, err = readChoice("--regions", regions, "--region", options.Region); err != nil {
		return c, err
	}
	for _, region := range c.regions {
		if !isRegion(withoutFIPS(region)) {
			return c, credential.Errorf(credential.Usage, "--regions takes all, or regions such as eu-west-1,us-east-2")
		}
	}
	if !c.allProfiles {
		if len(c.profiles) == 0 {
			c.profiles = []string{options.Profile}
		}
		return c, nil
	}
	files, err := readOwnFiles()
	if err != nil {
		return c, err
	}
	if c.profiles = slices.DeleteFunc(files.profileNames(), files.lacksCredentials); len(c.profiles) == 0 {
		return c, credential.Errorf(credential.NoCredentials, "no profile in %s or %s holds credentials",
			files.configPath, files.credentialsPath).WithHint("leave out --profiles to list as the default identity")
	}
	return c, nil
}

// readChoice returns the items in the user's order, without duplicates. For "all" it returns no items.
func readChoice(flag string, given []string, single, singleValue string) (items []string, all bool, err error) {
	for _, item := range given {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	switch {
	case len(items) > 0 && singleValue != "":
		return nil, false, credential.Errorf(credential.Usage, "%s and %s exclude each other", single, flag)
	case len(items) == 1 && strings.EqualFold(items[0], allValue):
		return nil, true, nil
	}
	return items, false, nil
}

func readOwnFiles() (*sharedFiles, error) {
	files, err := readSharedFiles()
	if err != nil {
		return nil, err
	}
	return files, files.unreadable
}

func (f *sharedFiles) profileNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.inConfig)), maps.Keys(f.inCredentials))
	slices.Sort(names)
	return slices.Compact(names)
}

// lacksCredentials reports a profile that sets only a region, for example. Listing with such a profile would use the
// machine's own role.
func (f *sharedFiles) lacksCredentials(name string) bool {
	return !slices.ContainsFunc([]string{
		"aws_access_key_id", "role_arn", "sso_account_id", "sso_role_name", "credential_process", "login_session",
	}, f.profile(name).Has)
}

func completeProfiles() []string {
	files, err := readOwnFiles()
	if err != nil {
		return nil
	}
	return files.profileNames()
}

func (l *listing) regionsOf(ctx context.Context, in listCaller) ([]string, error) {
	switch {
	case l.choice.allRegions:
		return in.enabledRegions(ctx)
	case len(l.choice.regions) > 0:
		return l.choice.regions, nil
	}
	if in.defaultToInstanceRegion(ctx); in.region == "" {
		return nil, credential.Errorf(credential.Usage, "listing needs a region").
			WithHint("add --region, or --regions all")
	}
	return []string{in.region}, nil
}

// enabledRegions asks EC2, because a disabled region returns the same error as an invalid key.
func (in listCaller) enabledRegions(ctx context.Context) ([]string, error) {
	c, err := in.connect(ec2Service)
	if err != nil {
		return nil, err
	}
	region := in.signingRegion()
	address, err := c.regionalURL(ctx, region)
	if err != nil {
		return nil, err
	}
	answer, err := query[struct {
		XMLName xml.Name `xml:"DescribeRegionsResponse"`
		Regions []string `xml:"regionInfo>item>regionName"`
	}](ctx, in.session, c, in.caller, region, address+"/?Action=DescribeRegions&Version=2016-11-15")
	if codeOf(err) == "UnauthorizedOperation" {
		return nil, credential.Errorf(credential.Denied, "%w", err).
			WithHint("allow ec2:DescribeRegions, or name the regions in --regions")
	} else if err != nil {
		return nil, err
	}
	if len(answer.Regions) == 0 || slices.ContainsFunc(answer.Regions, func(r string) bool { return !isRegion(r) }) {
		return nil, credential.Errorf(credential.Unavailable, "EC2 answered with no usable list of regions")
	}
	return answer.Regions, nil
}
