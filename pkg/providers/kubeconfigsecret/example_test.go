package kubeconfigsecret_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kubetoken/kubetoken/pkg/providers/kubeconfigsecret"
)

func Example() {
	source, err := kubeconfigsecret.New(kubeconfigsecret.Options{Name: "prod-kubeconfig", Namespace: "clusters", Context: "management"})
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := source.Cluster(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	cred, err := source.Credential(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cluster.Server, cred.Expiry)
}
