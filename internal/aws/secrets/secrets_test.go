package secrets_test

import (
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const region = account.DefaultRegion

func TestManagedSecret(t *testing.T) {
	apitest.InTx(t, func(tx *store.Tx) {
		put := func(value string) *secrets.Secret {
			return apitest.Call(secrets.PutManagedSecret(tx, region, "pcs!key", "", value)).OK(t)
		}
		first, repeat, changed := put("a"), put("a"), put("b")
		if repeat.VersionID != first.VersionID || changed.VersionID == first.VersionID || changed.ARN != first.ARN {
			t.Errorf("want one ARN, and a new version only for a new value: %+v, %+v, %+v", first, repeat, changed)
		}
		apitest.Equal(t, "value", apitest.Call(secrets.GetSecret(tx, region, first.ARN)).OK(t).Value, "b")
		for range 2 {
			if err := secrets.DeleteManagedSecret(tx, region, first.ARN); err != nil {
				t.Fatal(err)
			}
		}
		_, err := secrets.GetSecret(tx, region, "pcs!key")
		apitest.WantNotFound(t, err, account.TypeSecret, "pcs!key")
	})
}
