package wire

import (
	"testing"

	"github.com/muster-hpc/muster/internal/lib/mask"
)

func TestMaskingLeavesRepliesUsable(t *testing.T) {
	sensitive := new(mask.Set)
	sensitive.Add("1000", "-----BEGIN CERTIFICATE-----\nc2VjcmV0IHNlY3JldA==\n-----END CERTIFICATE-----")
	for reply, want := range map[string]string{
		"<R><MaxKeys>1000</MaxKeys><Value>1000</Value></R>": "<R><MaxKeys>1000</MaxKeys><Value>****</Value></R>",
		"<R><Description>pin 1000</Description></R>":        "<R><Description>pin ****</Description></R>",
	} {
		if got := (maskingWriter{sensitive: sensitive}).mask("text/xml", []byte(reply)); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	const kept = `{"cursor":"1000","tls":{"authority":"-----BEGIN CERTIFICATE-----"},"after":`
	if got := (&Request{router: &Router{options: RouterOptions{Sensitive: sensitive}}}).MaskView([]byte(kept + `"1000"}`)); string(got) != kept+`"****"}` {
		t.Errorf("got %s", got)
	}
}
