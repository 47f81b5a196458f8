// Package kubernetes runs instances as Pods in one namespace. docs/reference/kubernetes.md
// describes the whole.
//
// The binary is also each node's first process, so this package keeps clear of
// client-go's clientset, scheme and informers, which register every API group at start.
package kubernetes

import (
	"log/slog"

	"github.com/muster-hpc/muster/internal/server/config"
)

// Options configures a Provider.
type Options struct {
	// Settings start from config.DefaultKubernetes.
	Settings config.Kubernetes
	// Installation labels all that the provider makes, and it touches nothing
	// else. It is up to 16 lower-case letters and digits.
	Installation string
	// StockImage is the id that stands for Settings.Image.
	StockImage string
	// Authority is the certificate, in PEM, of the authority that Pods trust to be the server's.
	Authority string
	// RelayCommand goes before each Pod's command, and runs that with a relay to the server.
	RelayCommand []string
	// Egress lets instances reach addresses outside Kubernetes.
	Egress bool
	Log    *slog.Logger
}
