package aws

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	parallelProfiles = 8
	parallelRegions  = 8
	// EKS throttles each account's region by itself.
	parallelDescriptions = 8
	parallelRequests     = 32
)

// listing is one run over profiles and regions.
type listing struct {
	options Options
	choice  listChoice
	report  func(source.Scope)
	slots   chan struct{}
	// described holds a *sharedDescription for each source.Place, so that several profiles of one account describe
	// each cluster only once.
	described sync.Map
}

func declareList(set *source.OptionSet, options *Options) source.Lister {
	var profiles, regions []string
	set.CommaList(&profiles, "profiles",
		"comma-separated `profiles` to list with, or all", source.Listing)
	set.CommaList(
		&regions,
		"regions",
		"comma-separated `regions` to list, or all for every enabled region",
		source.Listing,
	)
	return func(ctx context.Context, env source.Env, report func(source.Scope)) (err error) {
		l := &listing{options: *options, report: report, slots: make(chan struct{}, parallelRequests)}
		// newEKS requires a cluster, although a listing names none.
		l.options.Cluster, l.options.Cache, l.options.Logger = "any", env.Cache, env.Logger
		if _, err := newEKS(l.options); err != nil {
			return err
		}
		if l.choice, err = chooseScopes(l.options, profiles, regions); err != nil {
			return err
		}
		source.Parallel(parallelProfiles, l.choice.profiles, func(rank int, _ string) { l.listProfile(ctx, rank) })
		return nil
	}
}

// listCaller is one profile's keys and account.
type listCaller struct {
	*session
	caller  keys
	account string
}

func (l *listing) listProfile(ctx context.Context, rank int) {
	options := l.options
	options.Profile = l.choice.profiles[rank]
	scope := source.Scope{Rank: rank, Name: "the default credentials"}
	if chosen := cmp.Or(options.Profile, source.Variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE").Value); chosen != "" {
		scope.Name = "profile " + redact.Quote(chosen)
	}
	in, err := l.logIn(ctx, options)
	// With --profiles all, --account selects the profiles of that account.
	if l.choice.allProfiles && in.account != "" && in.requireAccount(in.account) != nil {
		return
	}
	var regions []string
	if err == nil {
		regions, err = l.regionsOf(ctx, in)
	}
	if err != nil {
		scope.Err = err
		l.report(scope)
		return
	}
	source.Parallel(parallelRegions, regions, func(_ int, region string) {
		regional := scope
		regional.Name += ", " + region
		l.report(l.listRegion(ctx, in.at(region), regional))
	})
}

// logIn gets the keys once for all regions. The account may be set even if there is an error.
func (l *listing) logIn(ctx context.Context, options Options) (in listCaller, err error) {
	e, err := newEKS(options)
	if err != nil {
		return in, err
	}
	if in.session, err = e.open(); err != nil {
		return in, err
	}
	if len(l.choice.regions) > 0 {
		// A profile without a region logs in at the partition's default region, which is always enabled.
		in.impliedRegion = partitionOf(withoutFIPS(l.choice.regions[0])).defaultRegion
	}
	signer, err := in.signer()
	if err != nil {
		return in, err
	}
	if in.account = signer.account; in.account != "" && in.requireAccount(in.account) != nil {
		return in, in.requireAccount(in.account)
	}
	// Checking the keys with STS shows that a later denial is about one region only. The call also creates the
	// transport that all regions share.
	var who *sts.GetCallerIdentityOutput
	in.caller, err = withKeys(ctx, signer, func(caller keys) (err error) {
		who, err = in.callerIdentity(ctx, caller)
		return err
	})
	if err != nil {
		return in, err
	}
	in.account = *who.Account
	return in, in.requireAccount(in.account)
}

// at returns a copy for another region. Copies are safe to use concurrently.
func (in listCaller) at(region string) listCaller {
	regional := *in.session
	regional.region = withoutFIPS(region)
	regional.fipsRegion = regional.fipsRegion || regional.region != region
	in.session = &regional
	return in
}

func (l *listing) listRegion(ctx context.Context, in listCaller, scope source.Scope) source.Scope {
	scope.Account, scope.Area = in.account, in.region
	l.slots <- struct{}{}
	names, err := in.listClusters(ctx, in.caller)
	<-l.slots
	if codeOf(err) == "AccessDeniedException" {
		err = credential.Errorf(credential.Denied, "%w", err).
			WithHint("allow eks:ListClusters there, or leave the region out of --regions")
	}
	scope.Err = err

	described, errs := make([]description, len(names)), make([]error, len(names))
	source.Parallel(parallelDescriptions, names, func(i int, name string) {
		described[i], errs[i] = l.describe(ctx, in, name)
	})
	for i, err := range errs {
		switch listed := l.listed(in, names[i], described[i]); {
		case err == nil:
			scope.Clusters = append(scope.Clusters, listed)
		case codeOf(err) == "ResourceNotFoundException":
			// It was deleted since it was listed.
		default:
			listed.Unusable = fmt.Errorf("describing %s: %w", names[i], err)
			scope.Clusters, scope.Err = append(scope.Clusters, listed), cmp.Or(scope.Err, listed.Unusable)
		}
	}
	return scope
}

// sharedDescription is empty until one profile has described the cluster.
type sharedDescription struct {
	sync.Mutex
	description
}

func (l *listing) describe(ctx context.Context, in listCaller, name string) (_ description, err error) {
	if !isEKSName(name) {
		return description{}, credential.Errorf(credential.Unavailable, "EKS listed an invalid cluster name")
	}
	stored, _ := l.described.LoadOrStore(source.Place{Account: in.account, Area: in.region, Name: name},
		new(sharedDescription))
	shared := stored.(*sharedDescription)
	shared.Lock()
	defer shared.Unlock()
	if shared.Status == "" {
		l.slots <- struct{}{}
		shared.description, err = in.describe(ctx, in.caller, name)
		<-l.slots
	}
	return shared.description, err
}

func (l *listing) listed(in listCaller, name string, d description) source.Listed {
	listed := source.Listed{
		Name: name, Account: in.account, Location: in.region, State: string(d.Status),
		Version: awssdk.ToString(d.Version),
		Flags:   map[string]string{"cluster": name, "account": in.account, "region": in.region, "profile": in.Profile},
	}
	if in.fipsRegion {
		listed.Flags["region"] = "fips-" + in.region
	}
	if d.signsID() {
		listed.Flags["cluster-id"] = awssdk.ToString(d.Id)
	}
	listed.Cluster, listed.Unusable = d.cluster()
	return listed
}

// place uses only the options, and no profile or variable.
func place(options Options) source.Place {
	e, err := newEKS(Options{Cluster: options.Cluster, Account: options.Account, Region: options.Region})
	if err != nil {
		return source.Place{}
	}
	return source.Place{Account: e.Account, Area: e.Region, Name: e.name}
}
