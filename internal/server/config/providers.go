package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/provider"
)

var knownProviders = []string{provider.Local, provider.Kubernetes}

// OpenProviders returns the names of the providers that the server opens, the default one first.
func (c Config) OpenProviders() []string {
	names := []string{c.Provider}
	for _, name := range c.Providers {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// UsesLocal reports whether instances may run on this machine, which then needs runc and the stock image.
func (c Config) UsesLocal() bool { return slices.Contains(c.OpenProviders(), provider.Local) }

func checkProviders(names ...string) error {
	for _, name := range names {
		if !slices.Contains(knownProviders, name) {
			return fmt.Errorf("must be %s, not %q", strings.Join(knownProviders, " or "), name)
		}
	}
	return nil
}
