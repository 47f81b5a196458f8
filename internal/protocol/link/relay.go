package link

// Where the network between an instance and the server is not Muster's own, all
// calls go to a relay on the instance's loopback, which carries them on over
// TLS. So AWS's clients need no set-up, and need not know the authority.
const (
	// RelayAddress is where the relay listens.
	RelayAddress = "127.0.0.1:8470"
	// ServerName is the name in the server's certificate, whatever the server's address.
	ServerName = "server.muster.internal"

	// ServerVariable gives the relay the server's host and port.
	ServerVariable = "MUSTER_SERVER"
	// AuthorityVariable gives it the certificate of the one authority that it trusts, in PEM.
	AuthorityVariable = "MUSTER_SERVER_AUTHORITY"
)
