package tunnel

import (
	"reflect"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestParse(t *testing.T) {
	for value, want := range map[string]Route{
		"ssm://i-0abc123":                           ssmRoute{instance: "i-0abc123"},
		" SSM://mi-0abc123/\r\n":                    ssmRoute{instance: "mi-0abc123"},
		"ssm://i-0abc?profile=ops&region=eu-west-1": ssmRoute{instance: "i-0abc", profile: "ops", region: "eu-west-1"},
		"ssm://tag:Name=bastion":                    ssmRoute{tagKey: "Name", tagValue: "bastion"},
		"ssm://tag:aws:eks:cluster-name=a b+c=d/":   ssmRoute{tagKey: "aws:eks:cluster-name", tagValue: "a b+c=d/"},
		"ssm://tag:Name=jump%20host?region=us-east-1": ssmRoute{
			tagKey: "Name", tagValue: "jump host", region: "us-east-1",
		},
		"ssh://ops@Bastion.Example.com":       sshRoute{"ops", "bastion.example.com:22"},
		"ssh://me@corp.example@10.0.0.1:2222": sshRoute{"me@corp.example", "10.0.0.1:2222"},
		"ssh://ops@[fd00::1]:22/":             sshRoute{"ops", "[fd00::1]:22"},
		"command:ssh -W %h:%p jump":           commandRoute{"ssh", "-W", "%h:%p", "jump"},
		`command: ssh -o "A=b c" $HOME;`:      commandRoute{"ssh", "-o", "A=b c", "$HOME;"},
	} {
		if got, err := Parse(value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v, %v", value, got, err)
		}
	}
}

func TestParseRefusesWithoutQuoting(t *testing.T) {
	for value, want := range map[string]string{
		"ssm://":                           "ssm://INSTANCE-ID",
		"ssm:i-0abc":                       "ssm://INSTANCE-ID",
		"ssm://marker":                     "ssm://INSTANCE-ID",
		"ssm://i-":                         "ssm://INSTANCE-ID",
		"ssm://tag:marker":                 "tag:KEY=VALUE",
		"ssm://tag:marker=":                "tag:KEY=VALUE",
		"ssm://i-0abc?marker=1":            "only ?profile=",
		"ssm://i-0abc?profile=":            "with a value",
		"ssm://i-0abc?region=a&region=b":   "each once",
		"ssm://i-0abc?region=marker.test/": "not a region",
		"ssh://marker":                     "USER@HOST",
		"ssh://marker@":                    "USER@HOST",
		"ssh:marker@host":                  "USER@HOST",
		"ssh://ops@marker:0":               "USER@HOST",
		"ssh://ops@marker:70000":           "USER@HOST",
		"ssh://ops@host/marker":            "USER@HOST",
		"ssh://ops@host?key=marker":        "USER@HOST",
		"ssh://ops:marker@host":            "no password",
		"command:":                         "followed by a program",
		`command:ssh "marker`:              "never closed",
		"command:./%h marker":              "not in the program's name",
		"marker://host":                    "must start with",
	} {
		_, err := Parse(value)
		if credential.KindOf(err) != credential.Usage || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "marker") {
			t.Errorf("%q: got %v, want %q", value, err, want)
		}
	}
}

func TestProxiesAreNotRoutes(t *testing.T) {
	for _, value := range []string{"", "ssh", "http://proxy:3128", "socks5://ssh:1080", "proxy:3128"} {
		if Scheme(value) != "" {
			t.Errorf("%q is taken for a tunnel", value)
		}
	}
}

func TestHostKeyValues(t *testing.T) {
	digest := strings.Repeat("A", 43)
	for value, valid := range map[string]bool{
		"": true, "any": true, "SHA256:" + digest: true, "SHA256:" + digest + "=\r\n": true,
		digest: false, "SHA256:short": false, "MD5:aa:bb": false, "no": false, " ": false,
	} {
		if err := CheckHostKey(value); (err == nil) != valid {
			t.Errorf("%q: %v", value, err)
		}
	}
	unverified := credential.Cluster{InsecureSkipTLSVerify: true}
	if CheckTrust("any", unverified) == nil || CheckTrust("any", credential.Cluster{}) != nil ||
		CheckTrust("SHA256:"+digest, unverified) != nil {
		t.Error("any must be refused exactly when the cluster is not verified")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"ssm://tag:a=b?region=c", "ssh://a@[::1]:2", `command:a "b" %h`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if route, err := Parse(value); err == nil && (Scheme(value) == "" || route.String() == "") {
			t.Errorf("%q parses, but is no route", value)
		}
	})
}

func FuzzDecodeFrame(f *testing.F) {
	f.Add(frame{kind: kindOutput, sequence: 7, payloadType: payloadData, payload: []byte("\n")}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decodeFrame(data)
		if err != nil {
			return
		}
		second, err := decodeFrame(first.encode())
		if second.id = first.id; err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
