package aws

import (
	"cmp"
	"context"
	"net/http"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	eksapi "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	pageSize = 100
	// maxPages ends a list whose pages never end.
	maxPages = 1000
)

// callEKS makes one EKS request as caller, in the cluster's region.
func callEKS[In, Out any](
	ctx context.Context, s *session, caller keys, op operation[eksapi.Client, eksapi.Options, In, Out], input *In,
) (Out, error) {
	return call(ctx, s, target{eksService, s.region, caller}, eksapi.NewFromConfig, op, input)
}

func (s *session) describe(ctx context.Context, caller keys, name string) (description, error) {
	out, err := callEKS(ctx, s, caller, (*eksapi.Client).DescribeCluster, &eksapi.DescribeClusterInput{Name: &name})
	if out.Cluster == nil || out.Cluster.Status == "" {
		return description{}, cmp.Or(err, notFromAWS(eksService, http.StatusOK))
	}
	return description{*out.Cluster}, nil
}

// allPages reads every page of a list. With an error it returns the items so far.
// The SDK's paginators are not used, because they either loop or stop silently when a page token repeats.
func allPages[T any](page func(token *string) (items []T, next *string, err error)) ([]T, error) {
	all, token := []T{}, ""
	for range maxPages {
		items, next, err := page(optional(token))
		if items == nil {
			return all, cmp.Or(err, notFromAWS(eksService, http.StatusOK))
		}
		if all = append(all, items...); awssdk.ToString(next) == "" {
			return all, nil
		}
		if *next == token {
			break
		}
		token = *next
	}
	return all, credential.Errorf(credential.Unavailable, "EKS keeps returning more pages of the list")
}

func (s *session) listClusters(ctx context.Context, caller keys) ([]string, error) {
	return allPages(func(token *string) ([]string, *string, error) {
		out, err := callEKS(ctx, s, caller, (*eksapi.Client).ListClusters,
			&eksapi.ListClustersInput{MaxResults: awssdk.Int32(pageSize), NextToken: token})
		return out.Clusters, out.NextToken, err
	})
}

func (s *session) listAccessEntries(ctx context.Context, caller keys) ([]string, error) {
	return allPages(func(token *string) ([]string, *string, error) {
		out, err := callEKS(ctx, s, caller, (*eksapi.Client).ListAccessEntries,
			&eksapi.ListAccessEntriesInput{ClusterName: &s.name, MaxResults: awssdk.Int32(pageSize), NextToken: token})
		return out.AccessEntries, out.NextToken, err
	})
}

type accessPolicy = types.AssociatedAccessPolicy

func (s *session) listAccessPolicies(ctx context.Context, caller keys, entry string) ([]accessPolicy, error) {
	return allPages(func(token *string) ([]accessPolicy, *string, error) {
		out, err := callEKS(ctx, s, caller, (*eksapi.Client).ListAssociatedAccessPolicies,
			&eksapi.ListAssociatedAccessPoliciesInput{
				ClusterName: &s.name, PrincipalArn: &entry, MaxResults: awssdk.Int32(pageSize), NextToken: token,
			})
		return out.AssociatedAccessPolicies, out.NextToken, err
	})
}
