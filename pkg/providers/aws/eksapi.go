package aws

import (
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
func callEKS[T any](
	ctx context.Context, s *session, caller keys, request func(*eksapi.Client) (T, error),
) (none T, _ error) {
	c, err := s.connect(eksService)
	if err != nil {
		return none, err
	}
	client := eksapi.New(eksapi.Options{
		Region: s.region, Credentials: caller, HTTPClient: c.HTTPClient(), BaseEndpoint: c.override,
		Retryer:         awssdk.NopRetryer{},
		EndpointOptions: eksapi.EndpointResolverOptions{UseFIPSEndpoint: c.fips, UseDualStackEndpoint: c.dualStack},
	})
	return send(ctx, s, c, func() (T, error) { return request(client) })
}

// notFromEKS is for JSON that lacks the field that was asked for, such as a proxy's. The SDK accepts any JSON object.
func notFromEKS() error { return &apiError{service: eksService, status: http.StatusOK} }

func (s *session) describe(ctx context.Context, caller keys, name string) (description, error) {
	return callEKS(ctx, s, caller, func(client *eksapi.Client) (description, error) {
		out, err := client.DescribeCluster(ctx, &eksapi.DescribeClusterInput{Name: &name})
		switch {
		case err != nil:
			return description{}, err
		case out.Cluster == nil || out.Cluster.Status == "":
			return description{}, notFromEKS()
		}
		return description{*out.Cluster}, nil
	})
}

// page is one page of a list. Its items are nil only if the response has no such field.
type page[T any] struct {
	items []T
	next  *string
}

// listEKS reads every page of a list. With an error it returns the items so far.
// The SDK's paginators are not used, because they either loop or stop silently when a page token repeats.
func listEKS[T any](
	ctx context.Context, s *session, caller keys, request func(client *eksapi.Client, token *string) (page[T], error),
) ([]T, error) {
	all, token := []T{}, ""
	for range maxPages {
		p, err := callEKS(ctx, s, caller, func(client *eksapi.Client) (page[T], error) {
			p, err := request(client, optional(token))
			if err == nil && p.items == nil {
				err = notFromEKS()
			}
			return p, err
		})
		next := awssdk.ToString(p.next)
		if all = append(all, p.items...); err != nil || next == "" {
			return all, err
		}
		if next == token {
			break
		}
		token = next
	}
	return all, credential.Errorf(credential.Unavailable, "EKS keeps returning more pages of the list")
}

func (s *session) listClusters(ctx context.Context, caller keys) ([]string, error) {
	return listEKS(ctx, s, caller, func(client *eksapi.Client, token *string) (page[string], error) {
		out, err := client.ListClusters(ctx,
			&eksapi.ListClustersInput{MaxResults: awssdk.Int32(pageSize), NextToken: token})
		if err != nil {
			return page[string]{}, err
		}
		return page[string]{out.Clusters, out.NextToken}, nil
	})
}

func (s *session) listAccessEntries(ctx context.Context, caller keys) ([]string, error) {
	return listEKS(ctx, s, caller, func(client *eksapi.Client, token *string) (page[string], error) {
		out, err := client.ListAccessEntries(ctx,
			&eksapi.ListAccessEntriesInput{ClusterName: &s.name, MaxResults: awssdk.Int32(pageSize), NextToken: token})
		if err != nil {
			return page[string]{}, err
		}
		return page[string]{out.AccessEntries, out.NextToken}, nil
	})
}

type accessPolicy = types.AssociatedAccessPolicy

func (s *session) listAccessPolicies(ctx context.Context, caller keys, entry string) ([]accessPolicy, error) {
	return listEKS(ctx, s, caller, func(client *eksapi.Client, token *string) (page[accessPolicy], error) {
		out, err := client.ListAssociatedAccessPolicies(ctx, &eksapi.ListAssociatedAccessPoliciesInput{
			ClusterName: &s.name, PrincipalArn: &entry, MaxResults: awssdk.Int32(pageSize), NextToken: token,
		})
		if err != nil {
			return page[accessPolicy]{}, err
		}
		return page[accessPolicy]{out.AssociatedAccessPolicies, out.NextToken}, nil
	})
}
