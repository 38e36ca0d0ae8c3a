package azure

import (
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// aadstsCode returns the digits of the first AADSTS code in a message, or "".
func aadstsCode(message string) string {
	_, rest, _ := strings.Cut(message, "AADSTS")
	return rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
}

// advice is what an AADSTS code means for the user. Its kind is 0 for a code that is not known here.
type advice struct {
	kind credential.Kind
	hint string
}

func adviceFor(code string) advice {
	switch code {
	// A second factor or another challenge is due, or the session has ended.
	case "50058", "50072", "50074", "50076", "50078", "50079", "50085", "50089", "50097", "50132", "50133", "50158",
		"50173", "70008", "70043", "70044", "700082", "700084":
		return advice{credential.LoginRequired, "log in again"}
	case "50055":
		return advice{credential.LoginRequired, "the password has expired: log in again, and change it"}
	case "90033", "90055":
		return advice{credential.Unavailable, "Entra is failing or throttling: try again"}
	case "":
		return advice{hint: "check the client ID, the tenant ID and the cloud"}
	}
	if hint := refusalHint(code); hint != "" {
		return advice{credential.Denied, hint}
	}
	return advice{hint: "see https://login.microsoftonline.com/error?code=" + code}
}

// refusalHint covers the errors that logging in again does not fix.
func refusalHint(code string) string {
	switch code {
	case "7000215":
		return "use the secret's value, not its ID, and check that it belongs to this client"
	case "7000222":
		return "the secret has expired: add a new one to the app registration"
	case "700027":
		return "upload this certificate to the app registration, and check that it has not expired"
	case "700016", "7000229":
		return "check the client ID, and that the application is in this tenant and cloud"
	case "90002", "900023", "90038":
		return "check the tenant ID, and --environment if the tenant is not in the public cloud"
	case "70021", "70025", "700211", "700212", "700213":
		return "add a federated credential to the identity whose issuer, subject and audience match the OIDC token"
	case "700024":
		return "the OIDC token has expired; in a long pipeline, unset ARM_OIDC_TOKEN so that kubetoken requests " +
			"a new token each time"
	case "500011", "70011", "650057":
		return "check --server-id and --environment, and that this client may ask for that resource"
	case "7000112", "50057":
		return "the identity is disabled: ask an administrator of the tenant"
	case "7000218":
		return "allow public client flows for the application, or leave out --client-id"
	case "50020", "50059", "90072":
		return "give the cluster's --tenant-id, and log in with an account of that tenant"
	case "50105":
		return "an administrator of the tenant must assign this identity to the application"
	case "50053":
		return "the account is locked: ask an administrator of the tenant"
	case "53000", "53001", "53002", "53003", "530003", "530032", "530033":
		return "a Conditional Access policy blocks this login, and the tenant's sign-in log names the policy; " +
			"if it blocks device codes, use --login interactive"
	case "50049":
		return "check --authority-host; for a private cloud, add --disable-instance-discovery"
	case "65001":
		return "an administrator of the tenant must consent to this client"
	}
	return ""
}
