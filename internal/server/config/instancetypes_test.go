package config

import (
	"strings"
	"testing"
)

func TestPricesAreReadAsTypedOrRefused(t *testing.T) {
	for typed, want := range map[string]float64{
		"0.5": 0.5, ".5": 0.5, `"0.50"`: 0.5, "2": 2, "5e-1": 0.5,
		"0,5": 0, "$0.50": 0, "0.5 USD": 0, "-0.5": 0, ".nan": 0, "true": 0, "[1]": 0,
	} {
		config, refusal := loadText(t, "instanceTypes:\n  - name: c7a.large\n    pricePerHour: "+typed+"\n")
		if want == 0 && !strings.HasPrefix(refusal, FileName+":3: instanceTypes[0].pricePerHour: must be") || want != 0 && (refusal != "" || config.InstanceTypes[0].PricePerHour != want) {
			t.Errorf("%s: got %+v and %q, want %v", typed, config.InstanceTypes, refusal, want)
		}
	}
}
