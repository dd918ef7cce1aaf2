# Builds the last commit of a checkout. packaging/homebrew/install fills in which, and runs it.
class Fourwire < Formula
  desc "Move files between your machines over the fastest wire they share"
  homepage "file://@CHECKOUT@/README.md"
  url "file://@CHECKOUT@", using: :git, revision: "@COMMIT@"
  version "@VERSION@"

  depends_on "pkgconf" => :build
  depends_on "curl" # Apple's is not built with OpenSSL
  depends_on "inih"
  depends_on "jansson"
  depends_on "libmicrohttpd"
  depends_on "libnatpmp"
  depends_on "libxml2"
  depends_on :macos
  depends_on "miniupnpc"
  depends_on "msgpack"
  depends_on "openssl@3"
  depends_on "sqlite"
  depends_on "utf8proc"
  depends_on "xxhash"
  depends_on "zeromq"
  depends_on "zstd"

  def install
    system "make", "install", "PREFIX=#{prefix}", "HOMEBREW_PREFIX=#{HOMEBREW_PREFIX}"
  end

  def caveats
    <<~EOS
      Check this Mac:            fourwire doctor --self-test
      Start the node at login:   fourwire service install
    EOS
  end

  test do
    system bin/"fourwire", "--home", testpath/"node", "init", "--name", "brewed"
    refute_empty shell_output("#{bin}/fourwire --home #{testpath}/node id")
  end
end
