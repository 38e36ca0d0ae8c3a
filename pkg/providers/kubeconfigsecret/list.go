package kubeconfigsecret

import (
	"cmp"
	"context"
	"fmt"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func (o *Options) place() source.Place {
	place := o.management().Place(o.Namespace)
	if o.Kubeconfig != "" && place.Account != "" {
		place.Area = cmp.Or(place.Area, "default")
	}
	// One Secret can lead to several clusters.
	if place.Name = o.Name; o.Name != "" && o.Key+o.SecretContext+o.Server != "" {
		place.Name = fmt.Sprintf("%s/%s/%s/%s", o.Name, o.Key, o.SecretContext, o.Server)
	}
	return place
}

func (o *Options) declareList(set *source.OptionSet) source.Lister {
	var everywhere bool
	set.Bool(&everywhere, "all-namespaces", "list Secrets in every namespace", source.Listing).Short = "A"
	return func(ctx context.Context, env source.Env, report func(source.Scope)) error {
		if everywhere && o.Namespace != "" {
			return credential.Errorf(credential.Usage, "--all-namespaces cannot be used with --namespace")
		}
		if err := o.check(); err != nil {
			return err
		}
		session, err := kube.NewClient(env.Logger).Open(o.management())
		if err != nil {
			return err
		}
		defer session.Close()
		namespace := ""
		if !everywhere {
			namespace = o.namespace(session)
		}
		report(list(ctx, session, namespace))
		return nil
	}
}

type secretMetadata struct {
	Metadata struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
		Deleted   string `json:"deletionTimestamp"`
		Labels    struct {
			Cluster string `json:"cluster.x-k8s.io/cluster-name"`
		} `json:"labels"`
	} `json:"metadata"`
}

// list finds Cluster API's kubeconfigs. It also reports the other Secrets, so that --prune keeps their entries.
func list(ctx context.Context, session *kube.Session, namespace string) source.Scope {
	scope := source.Scope{Name: "all namespaces", Account: session.Account(), Area: namespace}
	if namespace != "" {
		scope.Name = "namespace " + namespace
	}
	var secrets []secretMetadata
	secrets, scope.Err = kube.List[secretMetadata](ctx, session, kube.Request{
		Version: "v1", Namespace: namespace, Resource: "secrets", Kind: kube.MetadataList,
	})
	for _, secret := range secrets {
		meta, cluster := secret.Metadata, secret.Metadata.Labels.Cluster
		// The cluster's CAs, and the AWS provider's NAME-user-kubeconfig, have the label too.
		if cluster == "" || meta.Name != cluster+"-kubeconfig" {
			scope.Unlisted = append(scope.Unlisted, source.Place{
				Account: scope.Account, Area: meta.Namespace, Name: meta.Name,
			})
			continue
		}
		listed := source.Listed{Name: cluster, Account: session.Name(), Location: meta.Namespace, Flags: session.Pins()}
		listed.Flags["name"], listed.Flags["namespace"] = meta.Name, meta.Namespace
		if meta.Deleted != "" {
			listed.State = "Terminating"
		}
		scope.Clusters = append(scope.Clusters, listed)
	}
	return scope
}
