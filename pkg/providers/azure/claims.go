package azure

import (
	"cmp"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/source"
)

// claims are the claims of an Entra access token. They are not verified.
type claims struct {
	jwt.RegisteredClaims
	Tenant   string `json:"tid"`
	ObjectID string `json:"oid"`
	// UPN is absent for an application, and often for a guest.
	UPN string `json:"upn"`
	// Scope is present only for a person.
	Scope string `json:"scp"`
	// These name the client in versions 1 and 2 of the token.
	AppID           string `json:"appid"`
	AuthorizedParty string `json:"azp"`
	// Above 200 groups, Entra leaves them out and says where they can be fetched.
	Groups    []string `json:"groups"`
	Elsewhere struct {
		Groups string `json:"groups"`
	} `json:"_claim_names"`
}

// readClaims returns none for a token that is no JWT.
func readClaims(token string) claims {
	var c claims
	if !source.ReadClaims(token, &c) {
		return claims{}
	}
	return c
}

// user is the name that AKS gives the caller.
func (c claims) user() string { return cmp.Or(c.UPN, c.ObjectID) }

func (c claims) isPerson() bool { return c.UPN != "" || c.Scope != "" }

func (c claims) hasTooManyGroups() bool { return c.Elsewhere.Groups != "" }
