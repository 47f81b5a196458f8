package cluster

import (
	"encoding/json"
	"testing"
)

// The values are those of release 06faee1, whose running instances are stored with them. They must never change.
// The settings are given as they are stored, so this also fails if a stored name changes.
func TestRevisionsKeepTheirValues(t *testing.T) {
	const (
		launch = `"image":"ami-1","template":{"id":"lt-1","version":"$Latest"},"templateVersion":3,"profileArn":"arn:profile"`
		script = `{"name":"a b","location":"s3://b/<k>&","versionId":"v1","checksum":"ab","arguments":["é",""],` +
			`"onError":"CONTINUE","execution":"EVERY_BOOT"}`
		bare = `{"name":"c","location":"https://example.com/c"}`
	)
	onDemand := func(more string) string { return `{"purchaseOption":"ONDEMAND","launch":{` + launch + more + `}}` }
	for _, c := range []struct{ name, stored, want string }{
		{"nothing", `{}`, "2a932045ba9f6363acad52c3bbc81e25"},
		{"a template", onDemand(""), "d1ef2bc7656701cb4c0aa08002ed528d"},
		{"what applies live", `{"scaling":{"min":1,"max":2},"idleSeconds":5,"subnetIds":["subnet-1"],"spotStrategy":"lowest-price",` +
			`"purchaseOption":"ONDEMAND","launch":{` + launch + `,"ami":"ami-2","publicKey":"k"}}`, "d1ef2bc7656701cb4c0aa08002ed528d"},
		{"Spot", `{"purchaseOption":"SPOT","launch":{` + launch + `}}`, "f63d4a789f765c52ecf7e75097d8111a"},
		{"a key pair", onDemand(`,"keyName":"mine"`), "6d68f1c24861c4d9ac47563e70145902"},
		{"security groups", onDemand(`,"securityGroupIds":["sg-2","sg-1"]`), "503402fd7d73538c55c0cd93b53bcae3"},
		{"no scripts", onDemand(`,"lifecycle":{}`), "309b6d258bd6c3164b6ec9c749d18f02"},
		{"one stage", onDemand(`,"lifecycle":{"ready":[` + bare + `]}`), "559a3679a5275525a7b2dd400ba4be5b"},
		{"every member",
			onDemand(`,"lifecycle":{"bootstrapped":[` + script + `,` + bare + `],"ready":[` + script + `],"caching":"CACHE_ONCE"}`),
			"c90635a211444c7e80e9877d26469b64"},
	} {
		var spec GroupSpec
		if err := json.Unmarshal([]byte(c.stored), &spec); err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if got := spec.Revision(); got != c.want {
			t.Errorf("%s: the revision is %s, want %s", c.name, got, c.want)
		}
	}
}
