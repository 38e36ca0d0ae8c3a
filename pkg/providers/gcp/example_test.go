package gcp_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubetoken/kubetoken/pkg/providers/gcp"
)

func ExampleNew() {
	// Any credentials that Terraform's google provider finds will do.
	os.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "ya29.example")
	defer os.Unsetenv("GOOGLE_OAUTH_ACCESS_TOKEN")
	os.Unsetenv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT")

	source, err := gcp.New(gcp.Options{Cluster: "prod", Location: "europe-west1", Project: "shop"})
	if err != nil {
		log.Print(err)
		return
	}
	cred, err := source.Credential(context.Background())
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(cred)
	// Output: credential(redacted)
}
