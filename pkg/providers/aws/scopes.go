package aws

import (
	"context"
	"encoding/xml"
	"maps"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// everything, as the value of --profiles or --regions, stands for all of them.
const everything = "all"

// listChoice is what a listing covers.
type listChoice struct {
	// profiles has the one in the options, which may be "", unless others were chosen.
	profiles []string
	// regions is empty for each profile's own, and with allRegions.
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

// readChoice returns the items in the user's order, each once, or none if they say all.
func readChoice(flag string, given []string, single, singleValue string) (items []string, all bool, err error) {
	for _, item := range given {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	switch {
	case len(items) > 0 && singleValue != "":
		return nil, false, credential.Errorf(credential.Usage, "%s and %s exclude each other", single, flag)
	case len(items) == 1 && strings.EqualFold(items[0], everything):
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

// lacksCredentials is true of a profile that only sets a region, say. It would list as the machine.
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

func (l *listing) regionsOf(ctx context.Context, in login) ([]string, error) {
	switch {
	case l.choice.allRegions:
		return in.enabledRegions(ctx)
	case len(l.choice.regions) > 0:
		return l.choice.regions, nil
	}
	if in.adoptInstanceRegion(ctx); in.region == "" {
		return nil, credential.Errorf(credential.Usage, "listing needs a region").
			WithHint("add --region, or --regions all")
	}
	return []string{in.region}, nil
}

// enabledRegions asks EC2, since a region that is not enabled answers as it would to a bad key.
func (in login) enabledRegions(ctx context.Context) ([]string, error) {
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
