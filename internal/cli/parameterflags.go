package cli

import (
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// parseParameters reads the values of -p KEY=VALUE. Its errors show no value, which may be a secret.
func parseParameters(flags []string) (map[string]template.Value, error) {
	parameters := map[string]template.Value{}
	for i, flag := range flags {
		key, value, ok := strings.Cut(flag, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("-p number %d is not KEY=VALUE; write it as in -p KeyName=laptop", i+1)
		}
		if key == "ParameterKey" && strings.Contains(value, ",ParameterValue=") {
			name, _, _ := strings.Cut(value, ",")
			return nil, fmt.Errorf("-p takes KEY=VALUE, not the AWS CLI's form; write -p %s=VALUE", name)
		}
		if _, twice := parameters[key]; twice {
			return nil, fmt.Errorf("-p %s is given twice; remove one, and put commas between the items of a list", key)
		}
		parameters[key] = template.Text(value)
	}
	return parameters, nil
}
