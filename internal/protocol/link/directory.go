package link

import "net/netip"

// DirectoryOperation is what an agent calls if its Boot has ResolvesNames or SignalsInterruptions.
const DirectoryOperation = "GetDirectory"

// DirectoryRequest asks for the names of the caller's cluster.
type DirectoryRequest struct {
	// Address is the caller's own.
	Address string `json:"address,omitempty"`
	// Version is that of the names that it has.
	Version string `json:"version,omitempty"`
}

// Directory is the reply.
type Directory struct {
	Version string `json:"version"`
	// Hosts is left out if the caller has this version. A name that no instance has is given no address.
	Hosts map[string]netip.Addr `json:"hosts,omitempty"`
	// Dismissed says that the caller is to end now.
	Dismissed bool `json:"dismissed,omitempty"`
}
