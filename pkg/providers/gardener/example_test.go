package gardener_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kubetoken/kubetoken/pkg/providers/gardener"
)

func Example() {
	source, err := gardener.New(gardener.Options{Shoot: "prod", Project: "shop", Access: "viewer", Kubeconfig: "robot.yaml"})
	if err != nil {
		log.Fatal(err)
	}
	cred, err := source.Credential(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("good until", cred.Expiry)
}
